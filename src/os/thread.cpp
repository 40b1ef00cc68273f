#include "os/thread.hpp"

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace stepscope::os {

bool start_thread(const char* name, std::function<void()> run) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool started = true;
  try {
    std::thread([name, run = std::move(run)] {
      name_this_thread(name);
      run();
    }).detach();
  } catch (const std::exception&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

bool await_end(std::unique_lock<std::mutex> lock, std::condition_variable& changed,
               const bool& running, int64_t& thread,
               std::chrono::steady_clock::time_point deadline) {
  if (!changed.wait_until(lock, deadline, [&] { return !running; })) return false;
  const int64_t ended = std::exchange(thread, 0);
  lock.unlock();
  wait_until_gone(ended, deadline);
  return true;
}

}  // namespace stepscope::os
