#include "os/thread.hpp"

#include <pthread.h>

#include <csignal>
#include <thread>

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

}  // namespace stepscope::os
