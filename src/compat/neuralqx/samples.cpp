#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "base/json.hpp"
#include "base/output.hpp"
#include "compat/neuralqx/files.hpp"
#include "read/rank_view.hpp"

namespace stepscope::neuralqx {
namespace {

using Number = std::optional<double>;

// A row begins with this reading, and takes those that come soon after.
constexpr std::string_view kLeading = "process_rss_bytes";
constexpr int64_t kSoonNs = 50'000'000;

// A slow source is not read at each sample. After this many rows, its reading is missing.
constexpr int64_t kMostRowsOld = 30;

class RowWriter {
 public:
  RowWriter(const Piece& piece, int64_t origin, base::Output& output)
      : piece_(piece), origin_(origin), output_(output), out_(output.bytes) {}

  void add(int64_t time, std::string_view name, double value) {
    if (begun_ && (name == kLeading || time > *begun_ + kSoonNs)) finish_row();
    if (name == kLeading && time >= piece_.since - kSoonNs) begun_ = time;
    if (std::isfinite(value)) latest_[std::string(name)] = {value, rows_};
  }

  void finish_row() {
    if (!begun_) return;
    base::append_number(out_, static_cast<double>(std::max<int64_t>(*begun_ - origin_, 0)) / 1e9);
    const Number used = latest("machine_memory_used_bytes");
    const Number available = latest("machine_memory_available_bytes");
    for (const Number cell :
         {latest("process_cpu_percent"), latest(kLeading), latest("process_virtual_bytes"),
          latest("process_disk_read_total_bytes"), latest("process_disk_write_total_bytes"),
          latest("machine_cpu_percent"), used && available ? Number(*used + *available) : Number(),
          used, available}) {
      out_ += ',';
      if (cell) append_plainly(out_, *cell);
    }
    const std::string json = gpus();
    const std::string_view quote = json == "[]" ? "" : "\"";
    out_.append(",").append(quote);
    for (const char letter : json) out_.append(letter == '"' ? 2 : 1, letter);
    out_.append(quote).append("\r\n");
    output_.pass_on_if_full();
    begun_.reset();
    ++rows_;
  }

 private:
  // With no exponent for a count of bytes.
  static void append_plainly(std::string& out, double value) {
    if (value == std::floor(value) && std::abs(value) < 1e18) {
      base::append_number(out, static_cast<int64_t>(value));
    } else {
      base::append_number(out, value);
    }
  }

  [[nodiscard]] Number latest(std::string_view name) const {
    const auto found = latest_.find(name);
    if (found == latest_.end() || rows_ - found->second.second > kMostRowsOld) return {};
    return found->second.first;
  }

  [[nodiscard]] std::string gpus() const {
    constexpr std::string_view kProperty = "device.";
    std::string json;
    for (const auto& [key, device] : piece_.process->capture.properties()) {
      if (!key.starts_with("device.gpu")) continue;
      const std::string prefix = key.substr(kProperty.size());
      const std::string index = prefix.substr(3);
      if (index.empty() || index.find_first_not_of("0123456789") != std::string::npos) continue;
      std::string item = R"({"index": )" + index + R"(, "name": )";
      base::append_json_string(item, std::string_view(device).substr(0, device.rfind(" (")));
      bool any = false;
      const auto add = [&](std::string_view field, const char* reading, double factor = 1) {
        item.append(", \"").append(field).append("\": ");
        const Number value = latest(prefix + reading);
        any = any || value;
        value ? append_plainly(item, std::round(*value * factor)) : void(item += "null");
      };
      add("util_gpu", "_utilization_percent");
      add("util_mem", "_memory_activity_percent");
      add("mem_used", "_memory_used_bytes");
      add("mem_total", "_memory_total_bytes");
      add("power_mw", "_power_watts", 1000);
      add("temp_c", "_temperature_celsius");
      add("clock_sm_mhz", "_sm_clock_mhz");
      add("clock_mem_mhz", "_memory_clock_mhz");
      if (any) json.append(json.empty() ? "" : ", ").append(item).append("}");
    }
    return "[" + json + "]";
  }

  const Piece& piece_;
  int64_t origin_;
  base::Output& output_;
  std::string& out_;
  std::optional<int64_t> begun_;
  int64_t rows_ = 0;
  std::map<std::string, std::pair<double, int64_t>, std::less<>> latest_;  // and in which row
};

}  // namespace

void write_samples(Pieces pieces, const base::Destination& to) {
  base::Output output(to);
  for (const Piece& piece : pieces) {
    RowWriter writer(piece, pieces.front().since, output);
    const read::RankView view({piece.process}, {}, read::RankView::Pages::release);
    for (size_t index = 0; index < view.parts().size(); ++index) {
      view.with_part(index, [&](const read::RankView::OpenPart& part) {
        std::vector<format::Value> values;
        part.for_each_value([&](const format::Value& value) {
          if (part.chunk.series[value.series].is_counter()) values.push_back(value);
        });
        std::ranges::stable_sort(values, {}, &format::Value::time);
        for (const format::Value& value : values) {
          writer.add(value.time, part.chunk.series[value.series].name, value.value);
        }
      });
    }
    writer.finish_row();
  }
  output.pass_on(1);
}

}  // namespace stepscope::neuralqx
