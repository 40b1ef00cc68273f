#pragma once

#ifdef __APPLE__
#include <mach/semaphore.h>
#endif

#include <atomic>
#include <cstdint>

namespace stepscope::os {

// Wakes one thread. Ringing takes no lock, and costs a system call once for each wait.
class Wakeup {
 public:
  Wakeup();
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;
  ~Wakeup();  // NOLINT(performance-trivially-destructible): it is not on macOS

  void ring() {
    if (!rung_.exchange(true)) post();
  }

  void wait_until(int64_t monotonic_ns) {
    if (take(monotonic_ns)) rung_.exchange(false);
  }

 private:
  void post();
  bool take(int64_t deadline);

#ifdef __APPLE__
  semaphore_t semaphore_{};
#else
  std::atomic<uint32_t> posted_ = 0;
#endif
  std::atomic<bool> rung_ = false;
};

}  // namespace stepscope::os
