// Preloaded, it lets a test skip days. A timed wait that begins after a skip lasts that much
// longer.
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

namespace {

std::atomic<time_t> skipped = 0;

}  // namespace

extern "C" void double_skip_seconds(int seconds) { skipped += seconds; }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const auto result = static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  if (clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME) time->tv_sec += skipped;
  return result;
}
