// A futex, as semaphores wait by the monotonic clock only from glibc 2.30.
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "os/wakeup.hpp"

namespace stepscope::os {

Wakeup::Wakeup() = default;
Wakeup::~Wakeup() = default;

void Wakeup::post() {
  posted_ = 1;
  syscall(SYS_futex, &posted_, FUTEX_WAKE_PRIVATE, 1);
}

bool Wakeup::take(int64_t deadline) {
  const timespec time{.tv_sec = deadline / 1'000'000'000, .tv_nsec = deadline % 1'000'000'000};
  syscall(SYS_futex, &posted_, FUTEX_WAIT_BITSET_PRIVATE, 0, &time, nullptr,
          FUTEX_BITSET_MATCH_ANY);
  return posted_.exchange(0) != 0;
}

}  // namespace stepscope::os
