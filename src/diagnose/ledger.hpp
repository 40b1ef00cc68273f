#pragma once

#include "diagnose/finding.hpp"
#include "diagnose/loop.hpp"

namespace stepscope::diagnose {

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

// One loop's time that nobody has been blamed for yet. A detector takes what it explains out of the
// cells, so no later one can blame it again.
class Ledger {
 public:
  // Findings that cost less of the run than this are not worth anybody's time.
  static constexpr double kLeastShare = 0.015;

  Ledger(Loop& loop, const ProcessFacts& facts, double run_ns, Findings& findings);

  Loop& loop;
  const ProcessFacts& facts;
  const double run_ns;

  // Of each column: its median, and the lower quartile, which an episode of trouble leaves alone.
  std::vector<double> usual;
  std::vector<double> calm;
  double typical = 0;  // a whole step

  // For each step, from the counters' windows; empty without them.
  Times blocked;     // neither running nor waiting for a core
  Times core_speed;  // the time of the reference work, as a multiple of its least
  double least_reference = 0;

  void measure_columns();
  [[nodiscard]] bool matters(double cost) const { return cost >= kLeastShare * run_ns; }
  [[nodiscard]] bool is_large(size_t column) const { return usual[column] >= typical / 10; }
  [[nodiscard]] bool has_device() const;

  [[nodiscard]] double excess(size_t row, bool only_large = false) const;
  // From the step's columns, as far as each is above its calm level. Returns what it could take.
  double take(size_t row, double time, bool only_large = false);
  void take(size_t column, const Claim& claim);

  // With its steps, cost and period filled in.
  Finding& report(std::string_view kind, const Claim& claim, std::optional<size_t> column = {});

  [[nodiscard]] std::vector<bool> mask(const Claim& claim) const;
  [[nodiscard]] std::optional<int64_t> period(const Claim& claim) const;
  // "in 12 steps, every 50 steps", or "in step 7".
  [[nodiscard]] std::string say_when(const Claim& claim) const;
  // "in forward", "between steps" or "outside any scope".
  [[nodiscard]] std::string say_where(size_t column) const;
  // What to turn on when a finding has no line.
  [[nodiscard]] std::string say_how_to_explain() const;

  // Calls `visit(row, part)` for the steps between two times, with the part of each that is inside.
  template <class Visit>
  void for_each_row(int64_t from, int64_t until, Visit visit) const {
    for (size_t row = loop.row_at(from); row < loop.size() && loop.steps[row]->start < until;
         ++row) {
      const int64_t start = loop.steps[row]->start;
      const int64_t end = std::max(loop.steps[row]->end, start + static_cast<int64_t>(spans_[row]));
      const int64_t inside = std::min(end, until) - std::max(start, from);
      if (inside > 0) visit(row, static_cast<double>(inside) / static_cast<double>(end - start));
    }
  }

  // Calls `visit(from, until, value)` for each reading of a counter that is read at steps' ends.
  template <class Visit>
  void for_each_window(std::string_view counter, Visit visit) const {
    const Points& windows = facts.counter("counter_window_ns");
    auto window = windows.begin();
    for (const auto& [time, value] : facts.counter(counter)) {
      while (window != windows.end() && window->time < time) ++window;
      if (window == windows.end() || window->time != time || window->value <= 0) continue;
      visit(time - static_cast<int64_t>(std::min(window->value, 1e18)), time, value);
    }
  }

  // The same for one that the sampler reads.
  template <class Visit>
  void for_each_interval(std::string_view counter, Visit visit) const {
    int64_t from = loop.process->start;
    for (const auto& [time, value] : facts.counter(counter)) {
      if (time > from) visit(from, time, value);
      from = time;
    }
  }

  // Shares `time` among the steps between two times by their excess, and calls `visit(row, share)`.
  template <class Visit>
  void spread(int64_t from, int64_t until, double time, bool only_large, Visit visit) {
    double all = 0;
    for_each_row(from, until,
                 [&](size_t row, double part) { all += part * excess(row, only_large); });
    if (all <= 0) return;
    for_each_row(from, until, [&](size_t row, double part) {
      visit(row, time * part * excess(row, only_large) / all);
    });
  }

  [[nodiscard]] double span(size_t row) const { return spans_[row]; }

 private:
  void read_windows();

  Findings& findings_;
  Times spans_;  // each step's time before anything was taken
};

}  // namespace stepscope::diagnose
