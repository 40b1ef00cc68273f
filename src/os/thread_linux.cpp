#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "os/descriptor.hpp"
#include "os/thread.hpp"

namespace stepscope::os {

// glibc has functions for these calls only from 2.30.
int64_t thread_id() { return syscall(SYS_gettid); }
bool is_main_thread() { return thread_id() == getpid(); }

std::string thread_name() {
  // A thread that nobody has named inherits the program's name.
  const std::string own = read_text("/proc/thread-self/comm");
  return own.empty() || own == read_text("/proc/self/comm") ? "" : own.substr(0, own.size() - 1);
}

void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

void wait_until_gone(int64_t thread, std::chrono::steady_clock::time_point deadline) {
  while (thread != 0 && syscall(SYS_tgkill, getpid(), thread, 0) == 0 &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

Core current_core() {
  unsigned number = 0;
  unsigned node = 0;
  return syscall(SYS_getcpu, &number, &node, nullptr) == 0 ? Core{number, node} : Core();
}

void move_to(Core core) {
  cpu_set_t allowed;
  const Core here = current_core();
  const auto number = static_cast<size_t>(core.number);
  if (core.number < 0 || core.number == here.number || core.node != here.node ||
      sched_getaffinity(0, sizeof allowed, &allowed) != 0 || !CPU_ISSET(number, &allowed))
    return;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(number, &only);
  sched_setaffinity(0, sizeof only, &only);
  sched_setaffinity(0, sizeof allowed, &allowed);
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::function<int64_t()> cpu_clock_of_this_thread() {
  clockid_t clock{};
  if (pthread_getcpuclockid(pthread_self(), &clock) != 0) return {};
  return [clock] {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec;
  };
}

int64_t times_asleep() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace stepscope::os
