// A training loop on a fake clock.
#pragma once

#include <functional>

#include "diagnose/diagnosis.hpp"
#include "support.hpp"

namespace stepscope::test {

// One step. Times are milliseconds, and the first three get 2% of noise.
struct Turn {
  int64_t number = 0;
  double data = 0.2;
  double forward = 4;
  double backward = 6;
  double unscoped = 0.1;  // after those
  double gap = 0.01;
  const char* pause = nullptr;  // a scope inside forward, with this name and category
  double pause_ms = 0;
  double collective = 0;    // at the step's end
  uint32_t line = 0;        // of train.py, where `unscoped` was sampled
  bool gap_at_top = false;  // the gap was sampled at the top of the loop's body

  bool reads_counters = true;
  double other_threads = 0;  // their CPU time
  double asleep = 0;
  double run_queue = 0;
  double throttled = 0;
  double core_slowness = 1;  // stretches the scopes and the reference work alike
  double rss = 500e6;
  double tokens = 0;  // as work
  std::map<std::string_view, double> metrics;
  std::map<std::string_view, double> levels;  // further counters
};

class FakeLoop {
 public:
  explicit FakeLoop(format::Properties properties = {}, int64_t start = Script::kStart,
                    uint64_t seed = 1);

  FakeLoop& run(int64_t steps, const std::function<void(Turn&)>& change = {});
  std::string finish(format::EndState state = format::EndState::finished);

  Script script;
  int64_t now = 0;
  int64_t next_number = 0;

 private:
  void add(const Turn& turn);
  double noisy(double ms);

  void read_counters(const Turn& turn);

  uint64_t random_;
  int64_t last_reading_ = 0;
};

constexpr int64_t ms(double count) { return static_cast<int64_t>(count * 1e6); }

// "gc 50 150-152": the kind and the steps of each.
Lines kinds_and_steps(const diagnose::Findings& findings);

}  // namespace stepscope::test
