#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "watch/line_profile.hpp"
#include "watch/stack_keeper.hpp"
#include "watch/worker_watch.hpp"

namespace stepscope::watch {

// The thread that ticks a StackKeeper, a LineProfile and a WorkerWatch.
class Watchdog {
 public:
  // `pauses` counts the begins and ends of the time that stepscope itself takes of the loop.
  Watchdog(std::unique_ptr<StackSource> source, uintptr_t main_thread,
           const WorkerWatch::Sinks& sinks, const uint32_t* pauses);

  bool start();
  // False if the thread is still there after a moment; this must then not be destroyed. start()
  // goes on from there.
  bool stop();
  // Stops, and stores the profile's last sums. A pause for a fork does not.
  void finish();

  [[nodiscard]] bool is_silent(int64_t now) const { return keeper_.silent_since(now).has_value(); }

  std::array<Pulse, StackKeeper::kMostThreads> pulses;
  WorkerWatch workers;

 private:
  void serve();
  void tick(int64_t asked_for);

  std::unique_ptr<StackSource> source_;
  StackKeeper keeper_;
  LineProfile profile_;
  const uint32_t* pauses_;
  uint32_t pauses_seen_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool wanted_ = false;
  bool running_ = false;
  int64_t tid_ = 0;
};

}  // namespace stepscope::watch
