#include "compat/vor/gpu.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <limits>
#include <utility>

#include "compat/vor/columns.hpp"
#include "format/framing.hpp"
#include "format/stored_chunk.hpp"
#include "os/process.hpp"

namespace stepscope::vor {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDeviceLabel = "device.";
constexpr std::string_view kFirstGpu = "gpu0";

// Empty unless all of it is there.
std::string read_at(const os::Descriptor& file, size_t offset, size_t size) {
  std::string bytes(size, '\0');
  const ssize_t got = pread(file.get(), bytes.data(), size, static_cast<off_t>(offset));
  return std::cmp_equal(got, size) ? bytes : "";
}

}  // namespace

void GpuReadings::update(uint32_t recording, const fs::path& run) {
  if (std::exchange(recording_, recording) != recording || !capture_.status()) {
    capture_.close();
    latest_.clear();
    if (!run.empty()) find_capture(run);
  } else if (!read_chunks()) {
    capture_.close();
  }
}

void GpuReadings::find_capture(const fs::path& run) {
  const std::string pid = "-" + std::to_string(getpid()) + "-";
  std::multimap<fs::file_time_type, fs::path, std::greater<>> newest_first;
  std::error_code error;
  for (fs::directory_iterator entry(run, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.ends_with(format::kCaptureSuffix) && name.find(pid) != std::string::npos) {
      std::error_code ignored;
      newest_first.emplace(entry->last_write_time(ignored), entry->path());
    }
  }
  for (const auto& [time, path] : newest_first) {
    offset_ = sizeof(format::FileHeader);
    size_ = 0;
    prefix_.clear();
    if (capture_.open(path.c_str(), O_RDONLY) && read_chunks()) return;
  }
  capture_.close();
}

// False if the capture is another process's.
bool GpuReadings::read_chunks() {
  constexpr size_t kMostAtOnce = 32 << 20;
  const auto status = capture_.status();
  const auto size = static_cast<size_t>(status ? status->st_size : 0);
  if (std::exchange(size_, size) == size || size < offset_) return true;
  const std::string bytes = read_at(capture_, offset_, std::min(size - offset_, kMostAtOnce));
  if (bytes.size() == kMostAtOnce) size_ = 0;
  for (std::string_view rest = bytes; const auto found = format::find_chunk(rest);) {
    const format::StoredChunk& chunk = found->chunk;
    if (!prefix_.empty() || (chunk.header.flags & format::ChunkHeader::kHasProperties) != 0) {
      if (!chunk.intact()) break;
      if (!take(chunk.decode())) return false;
    }
    rest.remove_prefix(found->size);
    if (found->is_open && !rest.starts_with(format::kChunkMarker)) break;
    offset_ += found->size;
  }
  return true;
}

bool GpuReadings::take(const format::Chunk& chunk) {
  if (format::Properties properties = chunk.properties(); !properties.empty()) {
    if (properties["host"] != os::host_name() ||
        properties["process_started"] != os::process_started(getpid())) {
      return false;
    }
    const auto gpu = std::ranges::find_if(properties, [](const auto& property) {
      return property.first.starts_with("device.gpu") && !property.second.empty();
    });
    prefix_ = gpu == properties.end() ? "" : gpu->first.substr(kDeviceLabel.size());
  }
  if (prefix_.empty()) return true;
  const std::string start = prefix_ + "_";
  chunk.for_each_value([&](const format::Value& value) {
    const format::Series& series = chunk.series[value.series];
    if (series.is_counter() && series.name.starts_with(start)) {
      latest_[std::string(series.name.substr(prefix_.size()))] = value.value;
    }
  });
  return true;
}

void GpuReadings::fill(std::span<double> system) const {
  const auto latest = [&](std::string_view name) {
    const auto found = latest_.find(name);
    return found == latest_.end() ? std::numeric_limits<double>::quiet_NaN() : found->second;
  };
  for (size_t index = 0; index < system.size(); ++index) {
    const KnownColumn& column = kKnownColumns.at(index);
    if (column.counter.name.starts_with(kFirstGpu)) {
      system[index] = latest(column.counter.name.substr(kFirstGpu.size())) / column.scale;
    } else if (column.name == "pcie") {
      system[index] =
          (latest("_pcie_sent_bytes_per_second") + latest("_pcie_received_bytes_per_second")) / 1e6;
    }
  }
}

}  // namespace stepscope::vor
