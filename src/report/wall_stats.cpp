#include "report/wall_stats.hpp"

#include <cmath>
#include <numeric>

#include "format/found_work.hpp"
#include "predict/loop_replay.hpp"
#include "steptable/warm_up.hpp"
#include "thresholds.hpp"

namespace stepscope::report {
namespace {

using analyze::SlowStep;
using analyze::StepStats;
using steptable::Loop;
using steptable::Times;

void add_bound(const steptable::RankFacts& rank, const predict::WindowReplay* window,
               const Loop& loop, const std::vector<bool>& rows, double total,
               analyze::WallStats& stats) {
  if (window == nullptr && loop.has_unseen_device()) return;
  predict::Critical critical =
      predict::replay_loop(rank, loop, rows, model::Leaning::likely, {}).critical;
  double least = 0;
  double most = 0;
  if (loop.by_wall) {
    const Loop kept = loop.by_wall->with_rows(rows);
    least = steptable::sum(kept.device_time());
    most = least + steptable::sum(kept.unsure);
    for (const steptable::Column& column : kept.columns) {
      if (column.role != steptable::Role::idle)
        stats.parts[column.path] += steptable::sum(column.ns);
    }
  }
  if (window != nullptr && (window->process.is_a_trace() || !loop.by_wall ||
                            most - least > limit::kNarrowRange * total)) {
    critical = window->outcome({}).critical;
    least = window->busy_share().low * total;
    most = window->busy_share().high * total;
    stats.by_kernels = true;
  }
  if (loop.by_wall || window != nullptr) stats.beside_device += total;
  stats.least_busy += least;
  stats.most_busy += most;
  const double all = std::max(std::accumulate(critical.begin(), critical.end(), 0.0), 1.0);
  for (size_t resource = 0; resource < critical.size(); ++resource)
    stats.critical.at(resource) += total * critical.at(resource) / all;
}

void add_work(const Loop& loop, const Times& walls, const std::vector<bool>& rows,
              analyze::WallStats& stats) {
  for (const auto& [name, amounts] : loop.amounts) {
    double& sum = stats.work[name];
    const bool are_flops = name == format::kFoundFlops.name;
    for (size_t row = 0; row < loop.size(); ++row) {
      if (!rows[row]) continue;
      sum += amounts[row];
      if (!are_flops || amounts[row] == 0) continue;
      ++stats.steps_with_flops;
      stats.ns_with_flops += walls[row];
    }
  }
}

void name_cause(SlowStep& step, const Loop& loop, std::span<const double> usual, bool with_gap) {
  constexpr double kFairPart = 0.125;  // of what the step took beyond a typical one
  const size_t row = loop.row_at(step.start);
  if (loop.steps[row]->start != step.start || loop.steps[row]->number != step.number) return;
  double extra = 0;
  double largest = 0;
  const steptable::Column* cause = nullptr;
  for (size_t index = 0; index < usual.size(); ++index) {
    const steptable::Column& column = loop.columns[index];
    if (column.role == steptable::Role::gap ? !with_gap
                                            : with_gap && column.role == steptable::Role::idle)
      continue;
    const double excess = column.ns[row] - usual[index];
    extra += excess;
    if (excess > largest) std::tie(largest, cause) = std::pair(excess, &column);
  }
  if (extra <= 0 || largest <= kFairPart * extra) return;
  step.cause = cause->path;
  step.cause_ns = std::llround(cause->ns[row]);
}

// The steps of one name, which may be in several loops.
class WallSeries {
 public:
  explicit WallSeries(bool in_several) : in_several_(in_several) {}

  void add(const Loop& loop, const Times& walls, const std::vector<bool>& steady) {
    const std::vector<bool> unprofiled = steptable::ordinary_rows(loop, 0);
    for (size_t row = 0; row + loop.unsettled < loop.size(); ++row) {
      const read::Step& step = *loop.steps[row];
      // What follows the loop is no part of its last step.
      const bool overlong = row + 1 == loop.size() && unprofiled[row] && !steady[row] && row > 0;
      const auto wall =
          static_cast<int64_t>(walls[row] - (overlong ? loop.columns[Loop::kGap].ns[row] : 0));
      if (unprofiled[row]) walls_.push_back(wall);
      if (unprofiled[row] && in_several_) starts_.push_back(step.start);
      if (slowest_.size() == StepStats::kSlowest && wall <= slowest_.back().wall) continue;
      slowest_.push_back({loop.process, step.number, step.start, step.duration(), wall});
      analyze::keep_slowest(slowest_);
    }
  }

  void finish(StepStats& stats) && {
    if (walls_.empty()) return;
    if (in_several_) {
      std::vector<std::pair<int64_t, int64_t>> all;
      for (size_t index = 0; index < walls_.size(); ++index)
        all.emplace_back(starts_[index], walls_[index]);
      std::ranges::sort(all);
      for (size_t index = 0; index < all.size(); ++index) walls_[index] = all[index].second;
    }
    stats.trend = analyze::trend_of(walls_);
    stats.slowest = std::move(slowest_);
  }

 private:
  bool in_several_;
  std::vector<int64_t> walls_;
  std::vector<int64_t> starts_;
  std::vector<SlowStep> slowest_;
};

}  // namespace

void add_wall_stats(const steptable::RankFacts& rank, const predict::WindowReplays& windows,
                    const read::Selection& selection, analyze::StepStatsByName& stats) {
  std::map<std::string_view, std::vector<const Loop*>> by_name;
  for (const Loop& loop : rank.loops) by_name[loop.name].push_back(&loop);
  for (const auto& [name, loops] : by_name) {
    StepStats& own = stats.at(name);
    // A server's slowest steps are not those after which nobody called.
    const bool by_wall = loops[0]->by_wall || !loops[0]->serves();
    WallSeries series(loops.size() > 1);
    for (const Loop* on_host : loops) {
      const Loop& loop = on_host->wall();
      const Times walls = loop.totals();
      const std::vector<bool> rows = steptable::steady_rows(loop, selection);
      double total = 0;
      for (size_t row = 0; row < loop.size(); ++row) {
        if (!rows[row]) continue;
        own.wall.times.add(static_cast<int64_t>(walls[row]));
        total += walls[row];
      }
      own.wall.total += total;
      add_work(*on_host, walls, rows, own.wall);
      if (!loop.thinned || loops.size() == 1 || loop.is_by_wall())
        add_bound(rank, predict::window_of(windows, loop), *on_host, rows, total, own.wall);
      if (loop.is_by_wall()) {
        const Loop unprofiled = loop.with_rows(steptable::ordinary_rows(loop, 0));
        own.busy += std::llround(steptable::sum(unprofiled.totals()) -
                                 steptable::sum(unprofiled.host_spans));
      }
      if (by_wall) series.add(loop, walls, rows);
    }
    std::move(series).finish(own);
    for (const Loop* loop : loops) {
      std::vector<double> usual;
      for (const steptable::Column& column : loop->wall().columns)
        usual.push_back(steptable::median(column.ns));
      for (SlowStep& step : own.slowest) {
        if (!loop->thinned && step.process == loop->process)
          name_cause(step, loop->wall(), usual, by_wall);
      }
    }
  }
}

}  // namespace stepscope::report
