#include <ctime>

#include "os/wakeup.hpp"

namespace stepscope::os {

Wakeup::Wakeup() { sem_init(&semaphore_, 0, 0); }
Wakeup::~Wakeup() { sem_destroy(&semaphore_); }
void Wakeup::post() { sem_post(&semaphore_); }

bool Wakeup::take(int64_t deadline) {
  const timespec time{.tv_sec = deadline / 1'000'000'000, .tv_nsec = deadline % 1'000'000'000};
  return sem_clockwait(&semaphore_, CLOCK_MONOTONIC, &time) == 0;
}

}  // namespace stepscope::os
