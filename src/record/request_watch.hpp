#pragma once

#include <atomic>
#include <filesystem>
#include <optional>

namespace stepscope::record {

// How often the run's request file has changed while this process recorded.
extern constinit std::atomic<uint32_t> requests;

// `stepscope trace` asks through a file, which reaches every host with no port and no signal.
class RequestWatch {
 public:
  explicit RequestWatch(const std::filesystem::path& run) : path_(run / "trace.request") {}

  // At most once a second. What the first call finds is an earlier recording's request.
  void poll();

 private:
  std::filesystem::path path_;
  std::optional<std::filesystem::file_time_type> seen_;
  int64_t due_ = 0;
};

}  // namespace stepscope::record
