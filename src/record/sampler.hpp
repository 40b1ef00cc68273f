#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "record/sampling.hpp"

namespace stepscope::record {

// The thread that takes timed samples. Nobody waits for it without a deadline, so a driver that
// hangs cannot hang the program.
class Sampler : public std::enable_shared_from_this<Sampler> {
 public:
  Sampler(std::shared_ptr<Rings> rings, int64_t interval_ms, bool worker);

  // Takes a last sample. While the process exits, drivers may be gone and are left alone.
  void stop(bool with_drivers);

  // The thread runs unless it is paused, as for the moment of a fork. It begins paused.
  void pause();
  void resume();
  void abandon_in_child() { sampling_.abandon_in_child(); }

 private:
  void launch();
  void serve();

  Sampling sampling_;
  int64_t interval_ns_;
  int64_t due_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool running_ = false;
  bool done_ = false;
  std::optional<bool> stop_with_drivers_;
  int pauses_ = 1;
  int64_t tid_ = 0;
};

}  // namespace stepscope::record
