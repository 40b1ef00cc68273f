#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>

#include "watch/pulse.hpp"
#include "watch/stack_source.hpp"

namespace stepscope::watch {

// Decides when to read stacks and which to store. A turn is sampled from its start, before anyone
// can know that it will be late, and its samples are stored only if it is. A few other turns are
// stored too, to show where the time of a usual one goes.
class StackKeeper {
 public:
  using Store = std::function<void(const format::Stack&)>;
  static constexpr size_t kMostThreads = 8;
  static constexpr int64_t kTick = format::kWatchdogTick;

  StackKeeper(StackSource& source, std::span<Pulse, kMostThreads> pulses, Store store, int64_t now);

  // `asked_for` is when this thread wanted to wake.
  void tick(int64_t now, int64_t asked_for);
  // In place of a tick, for time that is stepscope's own.
  void skip(int64_t now);
  // Stores what the next tick would have, as none may come.
  void flush();

  [[nodiscard]] bool is_late() const { return std::ranges::any_of(watched_, &Watched::is_late); }

  // When the last step began, if the next is long overdue. Any thread may ask.
  [[nodiscard]] std::optional<int64_t> silent_since(int64_t now) const;

 private:
  struct Run {
    StackSource::Positions positions;
    int64_t time = 0;
    int64_t duration = 0;
  };

  struct Watched {
    int64_t turn_start = 0;
    int64_t sampled = 0;
    int64_t stored = 0;
    uint64_t track = 0;
    int64_t usual = 0;
    int64_t overdue = 0;
    std::vector<Run> runs;
    [[nodiscard]] bool is_late() const { return overdue > Pulse::margin_of(usual); }
  };

  // Bounds the rows that are stored, over a run of any length.
  struct Allowance {
    double per_second;
    double most;
    double left = most;
    double ordinary = 0;  // of the lateness in recent claims
    bool take(size_t rows, int64_t lateness);
  };

  void watch(const Pulse& pulse, Watched& watched, int64_t now);
  void store_runs(Watched& watched);
  void dump_if_stuck(int64_t now);
  bool read(uintptr_t thread, int tries);

  StackSource& source_;
  std::span<Pulse, kMostThreads> pulses_;
  Store store_;
  std::array<Watched, kMostThreads> watched_;
  StackSource::Positions positions_;
  Allowance late_rows_{.per_second = 10, .most = 5000};
  Allowance usual_rows_{.per_second = 0.5, .most = 1000};
  Allowance absences_{.per_second = 5, .most = 2500};
  Allowance dumps_{.per_second = 1, .most = 2000};
  int64_t started_;
  int64_t last_tick_;
  int64_t dumped_ = 0;
};

}  // namespace stepscope::watch
