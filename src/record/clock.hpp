#pragma once

#include <cstdint>
#include <string_view>

#include "journal/timebase.hpp"
#include "os/process.hpp"

namespace stepscope::record {

[[gnu::always_inline]] inline uint64_t read_cpu_counter() {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  uint64_t ticks = 0;
  asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return static_cast<uint64_t>(os::monotonic_ns());
#endif
}

class Clock {
 public:
  // `offset` leads from the monotonic clock to the capture's.
  Clock(bool allow_cpu_counter, int64_t offset);

  [[nodiscard]] uint64_t ticks() const {
    return uses_cpu_counter_ ? read_cpu_counter() : static_cast<uint64_t>(os::monotonic_ns());
  }
  [[nodiscard]] journal::Anchor anchor() const;

  // From `earlier` to now. Setting up a recording takes long enough for a first rate.
  [[nodiscard]] journal::Timebase timebase_since(const journal::Anchor& earlier) const;

  [[nodiscard]] int64_t offset() const { return offset_; }
  [[nodiscard]] bool uses_cpu_counter() const { return uses_cpu_counter_; }
  [[nodiscard]] std::string_view name() const;

 private:
  bool uses_cpu_counter_;
  int64_t offset_;
};

}  // namespace stepscope::record
