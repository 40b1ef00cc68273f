// Chrome's trace event JSON.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "export/trace.hpp"
#include "format/bytes.hpp"

namespace stepscope::exporting {
namespace {

using base::append_json_string;

// Appending each piece to a string would cost more than making it.
template <size_t Room>
class Letters {
 public:
  void clear() { size_ = 0; }
  [[nodiscard]] std::string_view view() const { return {letters_.data(), size_}; }

  [[gnu::always_inline]] void text(std::string_view piece) {
    std::memcpy(end(), piece.data(), piece.size());
    size_ += piece.size();
  }

  // With all its room, as a fixed size needs no call.
  template <size_t Other>
  void copy(const Letters<Other>& piece) {
    std::memcpy(end(), piece.view().data(),
                Other);  // NOLINT(bugprone-suspicious-stringview-data-usage)
    size_ += piece.view().size();
  }

  void number(auto value) {
    size_ += static_cast<size_t>(std::to_chars(end(), end() + 32, value).ptr - end());
  }

  [[gnu::always_inline]] void microseconds(int64_t ns) {
    if (ns < 0) text("-");
    const uint64_t size = ns < 0 ? 0 - static_cast<uint64_t>(ns) : static_cast<uint64_t>(ns);
    const uint64_t whole = size / 1000;
    if (whole < 10) {
      letters_[size_++] = static_cast<char>('0' + whole);
    } else {
      number(whole);
    }
    text({kFractions[size % 1000].data(), 4});
  }

 private:
  static constexpr auto kFractions = [] {
    std::array<std::array<char, 4>, 1000> all{};
    const auto digit = [](size_t value) { return static_cast<char>('0' + value % 10); };
    for (size_t n = 0; n < all.size(); ++n) all[n] = {'.', digit(n / 100), digit(n / 10), digit(n)};
    return all;
  }();

  char* end() { return letters_.data() + size_; }

  std::array<char, Room> letters_;  // NOLINT: filled before it is read
  size_t size_ = 0;
};

constexpr size_t kLongestInLine = 256;
using Line = Letters<kLongestInLine + 256>;

class ChromeSink : public TraceSink {
 public:
  ChromeSink(base::Output& output, int64_t base)
      : output_(output), out_(output.bytes), base_(base) {
    // Times are doubles to a viewer, which would lose the nanoseconds of Unix time.
    base::append_number(out_ += R"({"displayTimeUnit":"ms","baseTimeNanoseconds":)", base);
    out_ += R"(,"traceEvents":[)";
  }

  void finish() {
    out_ += "\n]}\n";
    output_.pass_on(1);
  }

  void add_process(uint32_t process, std::string_view name) override {
    process_ = process;
    lane_.reset();
    reading_time_.reset();
    name_something("process_name", 0, name);
  }

  void add_lane(uint32_t lane, std::string_view name, bool /*is_thread*/) override {
    name_something("thread_name", lane, name);
  }

  void add_counter(uint32_t /*counter*/, std::string_view name,
                   std::string_view /*unit*/) override {
    std::string& middle = counters_.emplace_back(R"(,"name":)");
    append_json_string(middle, name);
    middle += R"(,"args":{"value":)";
  }

  void begin(const Slice& /*slice*/, Label& /*label*/) override {}

  void end(const Slice& slice, Label& label, int64_t time, bool closed) override {
    Line line;
    start_event(line, R"({"ph":"X")", slice.lane, slice.start);
    line.text(R"(,"dur":)");
    line.microseconds(time - slice.start);
    close_event(line, slice, label, closed);
  }

  void instant(const Slice& slice, Label& label) override {
    Line line;
    start_event(line, R"({"ph":"i","s":"t")", slice.lane, slice.start);
    close_event(line, slice, label, true);
  }

  void count(uint32_t counter, int64_t time, double value) override {
    constexpr double kExactIntegers = 1e15;
    Line line;
    if (time != reading_time_) {
      // Never the first event, as its process has been named.
      reading_.clear();
      start_event(reading_, R"({"ph":"C")", 0, time);
      reading_time_ = time;
    }
    line.copy(reading_);
    add_text(line, counters_[counter - 1]);
    // Most readings are whole numbers, which are much quicker to spell.
    const auto whole = static_cast<int64_t>(std::abs(value) < kExactIntegers ? value : 0);
    static_cast<double>(whole) == value ? line.number(whole) : line.number(value);
    line.text("}}");
    out_ += line.view();
    output_.pass_on_if_full();
  }

 private:
  [[gnu::always_inline]] void start_event(auto& line, std::string_view phase, uint32_t lane,
                                          int64_t time) {
    if (!std::exchange(first_, false)) line.text(",");
    line.text("\n");
    line.text(phase);
    if (lane != lane_) {
      lane_ = lane;
      place_.clear();
      place_.text(R"(,"pid":)");
      place_.number(process_);
      place_.text(R"(,"tid":)");
      place_.number(lane);
      place_.text(R"(,"ts":)");
    }
    line.copy(place_);
    line.microseconds(format::wrapping_sub(time, base_));
  }

  void open_event(std::string_view phase, uint32_t lane, int64_t time) {
    Line line;
    start_event(line, phase, lane, time);
    out_ += line.view();
  }

  [[gnu::always_inline]] void add_text(Line& line, std::string_view text) {
    if (text.size() <= kLongestInLine) return line.text(text);
    out_.append(line.view()).append(text);
    line.clear();
  }

  static void encode(Label& label) {
    append_json_string(label.encoded += R"(,"name":)", label.name);
    if (!label.cat.empty()) append_json_string(label.encoded += R"(,"cat":)", label.cat);
    base::append_json_members(label.encoded += R"(,"args":{)", label.args);
  }

  [[gnu::always_inline]] void close_event(Line& line, const Slice& slice, Label& label,
                                          bool closed) {
    if (label.encoded.empty()) encode(label);
    add_text(line, label.encoded);
    if (slice.step) {
      if (slice.step != step_) {
        step_ = slice.step;
        step_member_.clear();
        step_member_.text(R"("step":)");
        step_member_.number(*slice.step);
      }
      if (!label.args.empty()) line.text(",");
      line.copy(step_member_);
    }
    if (!closed) {
      if (slice.step || !label.args.empty()) line.text(",");
      line.text(R"("never_closed":true)");
    }
    line.text("}}");
    out_ += line.view();
    output_.pass_on_if_full();
  }

  void name_something(std::string_view what, uint32_t lane, std::string_view name) {
    open_event(R"({"ph":"M")", lane, base_);
    append_json_string(out_ += R"(,"name":)", what);
    append_json_string(out_ += R"(,"args":{"name":)", name);
    out_ += "}}";
  }

  base::Output& output_;
  std::string& out_;
  int64_t base_;
  bool first_ = true;
  uint32_t process_ = 0;
  std::vector<std::string> counters_;

  // Most events repeat these of the one before.
  std::optional<uint32_t> lane_;
  Letters<64> place_{};
  std::optional<int64_t> step_;
  Letters<32> step_member_{};
  std::optional<int64_t> reading_time_;
  Letters<128> reading_{};
};

}  // namespace

Warnings write_chrome(const read::Run& run, const read::Selection& selection,
                      const base::Destination& to) {
  base::Output output(to);
  ChromeSink sink(output, trace_start(run, selection));
  Warnings warnings = write_trace(run, selection, sink, output);
  sink.finish();
  return warnings;
}

}  // namespace stepscope::exporting
