#include "record/request_watch.hpp"

#include <utility>

#include "os/process.hpp"

namespace stepscope::record {

constinit std::atomic<uint32_t> requests = 0;

void RequestWatch::poll() {
  const int64_t now = os::monotonic_ns();
  if (now < due_) return;
  due_ = now + 900'000'000;
  std::error_code absent;
  const auto written = std::filesystem::last_write_time(path_, absent);
  if (absent && seen_) return;
  const auto before = std::exchange(seen_, written);
  if (before && written != *before) ++requests;
}

}  // namespace stepscope::record
