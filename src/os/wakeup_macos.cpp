#include <mach/mach.h>

#include <algorithm>

#include "os/process.hpp"
#include "os/wakeup.hpp"

namespace stepscope::os {

Wakeup::Wakeup() { semaphore_create(mach_task_self(), &semaphore_, SYNC_POLICY_FIFO, 0); }
Wakeup::~Wakeup() { semaphore_destroy(mach_task_self(), semaphore_); }
void Wakeup::post() { semaphore_signal(semaphore_); }

bool Wakeup::take(int64_t deadline) {
  const int64_t left = std::max<int64_t>(deadline - monotonic_ns(), 0);
  const mach_timespec_t time{.tv_sec = static_cast<unsigned>(left / 1'000'000'000),
                             .tv_nsec = static_cast<clock_res_t>(left % 1'000'000'000)};
  return semaphore_timedwait(semaphore_, time) == KERN_SUCCESS;
}

}  // namespace stepscope::os
