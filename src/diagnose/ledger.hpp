#pragma once

#include <unordered_map>

#include "diagnose/finding.hpp"
#include "steptable/loop.hpp"

namespace stepscope::diagnose {

// Notes which of the three places that a column can be it is: a scope, the gap, or neither.
void note_place(Finding& finding, const Loop& loop, size_t column);

// Time that one cause has cost, step by step.
struct Claim {
  std::vector<size_t> rows;  // rising
  Times ns;

  void add(size_t row, double time) {
    rows.push_back(row);
    ns.push_back(static_cast<float>(time));
  }
  [[nodiscard]] double cost() const { return sum(ns); }
  [[nodiscard]] bool empty() const { return rows.empty(); }

  // Without those far smaller than most of its cost, which are noise beside it.
  [[nodiscard]] Claim without_small() const;
};

// What a finding would take out of the run, for a replay without it.
struct Removal {
  size_t finding = 0;
  Claim claim;
  std::vector<size_t> columns;
  bool steady = false;  // it is part of a usual step, and no excess over one
  double least_share = limit::kLeastShare;
};

// One loop's time that nobody has been blamed for yet, in a copy of its part of the step table. A
// detector takes what it explains out of the copy, so no later one can blame it again.
class Ledger {
 public:
  Ledger(Loop copy, const ProcessFacts& facts, double run_ns, Findings& findings);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  Loop loop;
  const ProcessFacts& facts;
  const double run_ns;

  // Of each column: its median, and the lower quartile, which an episode of trouble leaves alone.
  std::vector<double> usual;
  std::vector<double> calm;
  double typical = 0;             // a whole step
  std::vector<double> usual_own;  // with the time that a device hides

  // Of each column: how much longer the machine made it. Steady work takes that along when it goes.
  std::vector<double> stretch;

  std::vector<Removal> removals;  // of the findings so far

  // For each step, from the counters' intervals; empty without them.
  Times blocked;     // neither running nor waiting for a core
  Times delegated;   // what it may sleep for: other threads' CPU time, and data
  Times core_speed;  // the time of the reference work, as a multiple of its least
  double least_reference = 0;

  void measure_columns();
  [[nodiscard]] bool matters(double cost) const { return cost >= limit::kLeastShare * run_ns; }
  [[nodiscard]] bool is_large(size_t column) const {
    return usual[column] >= limit::kLargeColumn * typical;
  }
  [[nodiscard]] bool has_device() const { return loop.has_device(); }

  // Which of a step's time above the calm levels a cause may have taken.
  struct Reach {
    bool only_large = false;
    // Only what the neighbouring steps lack, so that a slowdown keeps its time.
    bool only_sudden = false;
    bool spare_pauses = false;
    bool with_device = false;  // which only a device on the host's cores can lose
  };
  [[nodiscard]] double excess(size_t row, Reach reach) const;
  // Calls `visit(row, part, excess)` as for_each_row does, with the excesses from before the first.
  template <class Visit>
  void for_each_excess(int64_t from, int64_t until, Reach reach, Visit visit) const {
    const auto [first, last] = rows_between(from, until);
    Times excesses(last - first);
    for (const Source& cells : cells_within(reach)) cells.add_excesses(first, excesses, reach);
    for_each_row(from, until,
                 [&](size_t row, double part) { visit(row, part, excesses[row - first]); });
  }
  [[nodiscard]] double excess_in_gap(size_t row, Reach reach) const;
  // From the step's columns, as far as each has an excess, and from the largest excess first: the
  // machine takes its time in slices. Returns what it could take.
  double take(size_t row, double time, Reach reach);
  void take(size_t column, const Claim& claim);
  void take_from(size_t column, size_t row, float time);
  // A cell with what `take` and `take_from` took and a device hid, as the size of a pause is stated
  // whole.
  [[nodiscard]] float as_recorded(size_t column, size_t row) const;

  // With its steps, cost, period and place filled in.
  Finding& report(Kind kind, const Claim& claim, std::optional<size_t> column = {});

  // For a cause that also slows the code around it, by more than any clock shows apart.
  void allow_for_spillover(Finding& finding) const {
    finding.high =
        std::clamp(run_ns / static_cast<double>(finding.cost), 1.0, limit::kMostSpillover);
  }
  // A collection falls on the line that allocates, and says nothing of that line's own time.
  [[nodiscard]] double blamed_on(std::string_view where) const {
    double all = 0;
    for (const Removal& own : removals) {
      const Finding& finding = findings_[own.finding];
      if (finding.where == where && finding.kind != Kind::gc) all += sum(own.claim.ns);
    }
    return all;
  }

  [[nodiscard]] double charged_to(Kind kind) const {
    double all = 0;
    for (const Removal& own : removals)
      if (findings_[own.finding].kind == kind) all += sum(own.claim.ns);
    return all;
  }

  [[nodiscard]] std::vector<bool> mask(const Claim& claim) const;
  [[nodiscard]] std::optional<int64_t> period(const Claim& claim) const;

  // Calls `visit(row, part)` for the steps between two times, with the part of each that is inside.
  template <class Visit>
  void for_each_row(int64_t from, int64_t until, Visit visit) const {
    const auto [first, last] = rows_between(from, until);
    const size_t whole_until = loop.row_at(format::wrapping_sub(until, longest_));
    for (size_t row = first; row < last; ++row) {
      if (row > first && row < whole_until) {  // spares a look at each step of a long run
        visit(row, 1.0);
        continue;
      }
      const int64_t start = loop.steps[row]->start;
      const int64_t end = std::max(loop.steps[row]->end, start + static_cast<int64_t>(spans_[row]));
      const int64_t inside = std::min(end, until) - std::max(start, from);
      if (inside > 0) visit(row, static_cast<double>(inside) / static_cast<double>(end - start));
    }
  }

  // Calls `visit(from, until, value)` for each reading of a counter that is read at steps' ends.
  template <class Visit>
  void for_each_reading(std::string_view counter, Visit visit) const {
    const Points& intervals = facts.counter("counter_window_ns");
    auto interval = intervals.begin();
    for (const auto& [time, value] : facts.counter(counter)) {
      while (interval != intervals.end() && interval->time < time) ++interval;
      if (interval == intervals.end() || interval->time != time || interval->value <= 0) continue;
      visit(time - static_cast<int64_t>(std::min(interval->value, kLongestTime)), time, value);
    }
  }

  // Such a counter's changes, shared among the steps by their time.
  [[nodiscard]] Times per_step(std::string_view counter) const;

  // Of a level that the sampler reads, over the loop's time.
  [[nodiscard]] std::optional<double> mean_level(std::string_view counter) const;

  // As for_each_reading, for one that the sampler reads.
  template <class Visit>
  void for_each_sample(std::string_view counter, Visit visit) const {
    int64_t from = loop.process->start;
    for (const auto& [time, value] : facts.counter(counter)) {
      if (time > from) visit(from, time, value);
      from = time;
    }
  }

  // Shares `time` among the steps between two times by their excess, and calls `visit(row, share)`.
  template <class Visit>
  void spread(int64_t from, int64_t until, double time, Reach reach, Visit visit) {
    Claim weights;
    for_each_excess(from, until, reach, [&](size_t row, double part, double above) {
      if (above > 0) weights.add(row, part * above);
    });
    const double all = weights.cost();
    for (size_t index = 0; all > 0 && index < weights.rows.size(); ++index) {
      visit(weights.rows[index], time * weights.ns[index] / all);
    }
  }

  [[nodiscard]] double span(size_t row) const { return spans_[row]; }

 private:
  struct Source {
    const Cells& ns;
    size_t column;
    float calm;
    bool is_pause;
    bool is_device;
    [[nodiscard]] bool is_spared(Reach reach) const {
      return is_device ? !reach.with_device : is_pause && reach.spare_pauses;
    }
    [[nodiscard]] float excess(size_t row, Reach reach) const;
    void add_excesses(size_t first, std::span<float> sums, Reach reach) const;
  };

  [[nodiscard]] std::pair<size_t, size_t> rows_between(int64_t from, int64_t until) const;

  void read_counters();
  [[nodiscard]] std::span<const Source> cells_within(Reach reach) const {
    return reach.only_large ? large_cells_ : cells_;
  }

  Findings& findings_;
  Times spans_;                   // each step's time on the host, before anything was taken
  int64_t longest_ = 0;           // from a step's start until it and its span are over
  std::vector<size_t> measured_;  // each column's count of edits when it last was
  std::vector<Source> cells_;
  std::vector<Source> large_cells_;
  std::unordered_map<size_t, float> taken_;         // from cells that stood out
  std::vector<std::pair<float, size_t>> excesses_;  // `take` reuses its memory
};

}  // namespace stepscope::diagnose
