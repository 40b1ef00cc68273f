#include "probe/library.hpp"

#include <chrono>

namespace stepscope::probe {
namespace {

thread_local bool locked_for_fork = false;

}  // namespace

std::shared_timed_mutex& driver_lock() {
  static auto* const lock = new std::shared_timed_mutex;
  return *lock;
}

// A driver that hangs must not hang the program.
void lock_drivers_for_fork() {
  locked_for_fork = driver_lock().try_lock_for(std::chrono::seconds(1));
}

void unlock_drivers_after_fork(bool in_child) {
  if (in_child) {
    new (&driver_lock()) std::shared_timed_mutex;  // its holders are not in this process
  } else if (locked_for_fork) {
    driver_lock().unlock();
  }
}

}  // namespace stepscope::probe
