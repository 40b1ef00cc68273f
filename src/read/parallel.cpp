#include "read/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace stepscope::read {
namespace {

constexpr int kMostWorkers = 32;
thread_local size_t share = 0;  // how many workers this thread may start; 0 for all

}  // namespace

size_t worker_count() {
  static const size_t count = [] {
    cpu_set_t cores;
    const int usable = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return static_cast<size_t>(std::clamp(usable, 1, kMostWorkers));
  }();
  return count;
}

void parallel_for(size_t count, const std::function<void(size_t, size_t)>& task) {
  if (count == 0) return;
  const size_t available = share == 0 ? worker_count() : share;
  const size_t workers = std::min(available, count);
  std::atomic<size_t> next = 0;
  std::exception_ptr failure;
  std::once_flag failed;
  const auto work = [&](size_t worker) {
    const size_t outer_share = std::exchange(share, available / workers);
    try {
      for (size_t index = next++; index < count; index = next++) task(index, worker);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
    share = outer_share;
  };
  {
    std::vector<std::jthread> threads;
    for (size_t worker = 1; worker < workers; ++worker) threads.emplace_back(work, worker);
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace stepscope::read
