#include "record/clock.hpp"

#include "os/descriptor.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace stepscope::record {
namespace {

#ifdef __x86_64__
constexpr std::string_view kCounterName = "tsc";

// The kernel leaves the TSC when it finds the cores out of step.
bool cpu_counter_is_trustworthy() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  constexpr unsigned kInvariantTsc = 1U << 8;
  return __get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) != 0 && (edx & kInvariantTsc) != 0 &&
         os::read_text("/sys/devices/system/clocksource/clocksource0/current_clocksource") ==
             "tsc\n";
}
#elif defined(__aarch64__)
constexpr std::string_view kCounterName = "cntvct";
bool cpu_counter_is_trustworthy() { return true; }
#else
constexpr std::string_view kCounterName = "monotonic";
bool cpu_counter_is_trustworthy() { return false; }
#endif

}  // namespace

Clock::Clock(bool allow_cpu_counter, int64_t offset)
    : uses_cpu_counter_(allow_cpu_counter && cpu_counter_is_trustworthy()), offset_(offset) {}

std::string_view Clock::name() const { return uses_cpu_counter_ ? kCounterName : "monotonic"; }

journal::Anchor Clock::anchor() const {
  journal::Anchor best;
  uint64_t narrowest = UINT64_MAX;
  // The narrowest of a few brackets is the one that nothing interrupted.
  for (int attempt = 0; attempt < 4; ++attempt) {
    const uint64_t before = ticks();
    const int64_t monotonic = os::monotonic_ns();
    const uint64_t width = ticks() - before;
    if (width > narrowest) continue;
    narrowest = width;
    best = {.ticks = uses_cpu_counter_ ? before + width / 2 : static_cast<uint64_t>(monotonic),
            .time = monotonic + offset_,
            .wall = os::wall_ns(),
            .monotonic = monotonic};
  }
  return best;
}

journal::Timebase Clock::timebase_since(const journal::Anchor& earlier) const {
  constexpr int64_t kShortest = 100'000;
  journal::Anchor now = anchor();
  while (now.time - earlier.time < kShortest) now = anchor();
  return {earlier, now};
}

}  // namespace stepscope::record
