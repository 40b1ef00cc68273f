#include <libproc.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "os/thread.hpp"

namespace stepscope::os {

int64_t thread_id() {
  uint64_t id = 0;
  pthread_threadid_np(nullptr, &id);
  return static_cast<int64_t>(id);
}

bool is_main_thread() { return pthread_main_np() != 0; }

std::string thread_name() {
  std::array<char, 64> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

void name_this_thread(const char* name) { pthread_setname_np(name); }

void wait_until_gone(int64_t thread, std::chrono::steady_clock::time_point deadline) {
  constexpr int kThreadById = 15;  // PROC_PIDTHREADID64INFO, which public headers may lack
  proc_threadinfo info{};
  while (thread != 0 &&
         proc_pidinfo(getpid(), kThreadById, static_cast<uint64_t>(thread), &info, sizeof info) >
             0 &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

Core current_core() { return {}; }
void move_to(Core /*core*/) {}

int usable_cores() { return static_cast<int>(std::thread::hardware_concurrency()); }

std::function<int64_t()> cpu_clock_of_this_thread() { return {}; }
int64_t times_asleep() { return 0; }

}  // namespace stepscope::os
