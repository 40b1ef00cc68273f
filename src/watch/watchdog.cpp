#include "watch/watchdog.hpp"

#include <random>
#include <utility>

#include "os/process.hpp"
#include "os/thread.hpp"

namespace stepscope::watch {

Watchdog::Watchdog(std::unique_ptr<StackSource> source, uintptr_t main_thread,
                   const WorkerWatch::Sinks& sinks, const uint32_t* pauses)
    : workers(sinks, os::monotonic_ns()),
      source_(std::move(source)),
      keeper_(*source_, pulses, sinks.stack, os::monotonic_ns()),
      profile_(*source_, pulses, main_thread, sinks.stack, os::monotonic_ns()),
      pauses_(pauses) {}

void Watchdog::tick(int64_t asked_for) {
  const int64_t now = os::monotonic_ns();
  const uint32_t pauses = __atomic_load_n(pauses_, __ATOMIC_RELAXED);
  if (std::exchange(pauses_seen_, pauses) != pauses || pauses % 2 != 0) {
    keeper_.skip(now);
    profile_.skip(now);
    return;
  }
  keeper_.tick(now, asked_for);
  profile_.tick(os::monotonic_ns);
  workers.tick(now, keeper_.is_late(), keeper_.silent_since(now));
}

bool Watchdog::start() {
  const std::scoped_lock lock(mutex_);
  wanted_ = true;
  if (!running_) running_ = os::start_thread("stepscope-watch", [this] { serve(); });
  return running_;
}

void Watchdog::serve() {
  // Uneven, so that it cannot keep time with the loop and see one line only.
  std::minstd_rand random(static_cast<uint32_t>(os::monotonic_ns()));
  std::uniform_int_distribution pause(StackKeeper::kTick * 9 / 10, StackKeeper::kTick * 11 / 10);
  std::unique_lock lock(mutex_);
  tid_ = os::thread_id();
  for (;;) {
    const std::chrono::nanoseconds wait(pause(random));
    const int64_t asked_for = os::monotonic_ns() + wait.count();
    const bool stopping = changed_.wait_for(lock, wait, [&] { return !wanted_; });
    lock.unlock();
    bool failed = false;
    try {
      stopping ? keeper_.flush() : tick(asked_for);
    } catch (const std::exception&) {
      failed = true;  // for lack of memory; the recorder says so when it meets the same
    }
    lock.lock();
    if (failed || (stopping && !wanted_)) break;
  }
  running_ = false;
  changed_.notify_all();
}

bool Watchdog::stop() {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
  std::unique_lock lock(mutex_);
  wanted_ = false;
  changed_.notify_all();
  return os::await_end(std::move(lock), changed_, running_, tid_, deadline);
}

void Watchdog::finish() {
  if (!stop()) return;
  profile_.flush();
  workers.flush(os::monotonic_ns());
}

}  // namespace stepscope::watch
