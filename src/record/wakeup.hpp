#pragma once

#include <semaphore.h>

#include <atomic>
#include <cstdint>
#include <ctime>

namespace stepscope::record {

// Wakes the writer. Ringing takes no lock, and costs a system call once for each wait.
class Wakeup {
 public:
  Wakeup() { sem_init(&semaphore_, 0, 0); }
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;
  ~Wakeup() { sem_destroy(&semaphore_); }

  void ring() {
    if (!rung_.exchange(true)) sem_post(&semaphore_);
  }

  void wait_until(int64_t monotonic_ns) {
    const timespec deadline{.tv_sec = monotonic_ns / 1'000'000'000,
                            .tv_nsec = monotonic_ns % 1'000'000'000};
    if (sem_clockwait(&semaphore_, CLOCK_MONOTONIC, &deadline) == 0) rung_.exchange(false);
  }

 private:
  sem_t semaphore_{};
  std::atomic<bool> rung_ = false;
};

}  // namespace stepscope::record
