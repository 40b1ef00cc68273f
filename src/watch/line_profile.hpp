#pragma once

#include <functional>
#include <map>
#include <random>
#include <set>
#include <span>

#include "watch/pulse.hpp"
#include "watch/stack_source.hpp"

namespace stepscope::watch {

// Samples the main thread and those that make steps, all the time, and sums the samples by stack.
// A sum is stored with the time of one of its samples, drawn by weight. By that time, a reader
// finds its step and scope, with no bias and without a row for each sample.
class LineProfile {
 public:
  using Store = std::function<void(const format::Stack&)>;

  // `main_thread` may be 0.
  LineProfile(StackSource& source, std::span<const Pulse> pulses, uintptr_t main_thread,
              Store store, int64_t now);

  void tick(const std::function<int64_t()>& clock);
  void skip(int64_t now) { last_tick_ = now; }
  void flush();

 private:
  struct Thread {
    uint64_t track = 0;
    bool is_main = false;
    auto operator<=>(const Thread&) const = default;
  };
  struct Sum {
    int64_t time = 0;
    int64_t duration = 0;
  };

  void sample(uintptr_t handle, Thread thread, int64_t duration,
              const std::function<int64_t()>& clock);
  Sum& sum_of(Thread thread);

  StackSource& source_;
  std::span<const Pulse> pulses_;
  uintptr_t main_thread_;
  Store store_;
  int64_t started_;
  int64_t last_tick_;
  int64_t flushed_;
  std::minstd_rand random_;
  StackSource::Positions positions_;
  std::set<std::string, std::less<>> texts_;
  std::map<std::pair<Thread, std::vector<format::Frame>>, Sum> sums_;
  std::map<std::pair<Thread, StackSource::Positions>, Sum*> described_;
};

// How long samples are summed before they are stored, in a run of that age.
int64_t time_to_sum(int64_t age);

// The program's frames, the library function that they call, and the innermost frame.
void keep_profiled_frames(std::vector<format::Frame>& frames);

}  // namespace stepscope::watch
