#include "analyze/step_stats.hpp"

#include <cmath>
#include <numeric>
#include <utility>

namespace stepscope::analyze {
namespace {

using read::Step;

constexpr size_t kMostDurations = 4 << 20;

// Setting a profiler up may take seconds, which say nothing of the program. So the steps that it
// slowed leave the durations, and take the others' pace in `busy`. Unless there are no others.
void set_profiled_apart(StepStats& stats, const read::RankView& view,
                        std::span<const Step* const> steps) {
  std::vector<int64_t> ordinary;
  int64_t profiled_total = 0;
  int64_t profiled_gaps = 0;
  for (const Step* step : steps) {
    const auto slowed = [&](int64_t start, int64_t end) {
      return std::ranges::any_of(view.processes()[step->process]->windows,
                                 [&](const auto& window) { return window.slowed(start, end); });
    };
    if (step->gap > 0 && slowed(step->start - step->gap, step->start)) profiled_gaps += step->gap;
    if (slowed(step->start, step->end)) {
      profiled_total += step->duration();
    } else {
      ordinary.push_back(step->duration());
    }
  }
  if (ordinary.empty()) return;
  const double kept =
      static_cast<double>(stats.total + stats.gaps - profiled_total - profiled_gaps) /
      static_cast<double>(std::max<int64_t>(stats.total + stats.gaps, 1));
  stats.busy =
      std::llround(static_cast<double>(stats.busy) * kept * static_cast<double>(steps.size()) /
                   static_cast<double>(ordinary.size()));
  stats.profiled = std::ssize(steps) - std::ssize(ordinary);
  stats.profiled_total = profiled_total;
  stats.durations = std::move(ordinary);
}

}  // namespace

void keep_slowest(std::vector<SlowStep>& steps) {
  std::ranges::sort(steps, {},
                    [](const SlowStep& step) { return std::pair(-step.wall, step.start); });
  if (steps.size() > StepStats::kSlowest) steps.resize(StepStats::kSlowest);
}

std::vector<int64_t> trend_of(std::span<const int64_t> times) {
  const size_t points = std::min(times.size(), StepStats::kTrendPoints);
  std::vector<int64_t> trend;
  for (size_t point = 0; point < points; ++point) {
    const size_t first = point * times.size() / points;
    const auto part = times.subspan(first, (point + 1) * times.size() / points - first);
    trend.push_back(std::accumulate(part.begin(), part.end(), int64_t{0}) / std::ssize(part));
  }
  return trend;
}

void WallStats::merge(const WallStats& other) {
  times.merge(other.times);
  total += other.total;
  for (size_t resource = 0; resource < critical.size(); ++resource)
    critical.at(resource) += other.critical.at(resource);
  beside_device += other.beside_device;
  least_busy += other.least_busy;
  most_busy += other.most_busy;
  by_kernels = by_kernels || other.by_kernels;
  for (const auto& [path, time] : other.parts) parts[path] += time;
  for (const auto& [name, amount] : other.work) work[name] += amount;
  ns_with_flops += other.ns_with_flops;
  steps_with_flops += other.steps_with_flops;
}

void StepStats::merge(StepStats other) {
  if (count() == 0) {
    *this = std::move(other);
    return;
  }
  durations.insert(durations.end(), other.durations.begin(), other.durations.end());
  many.merge(other.many);
  if (many.count() > 0 || durations.size() > kMostDurations) {
    for (const int64_t duration : std::exchange(durations, {})) many.add(duration);
  }
  wall.merge(other.wall);
  total += other.total;
  profiled += other.profiled;
  profiled_total += other.profiled_total;
  with_scopes += other.with_scopes;
  with_scopes_total += other.with_scopes_total;
  gaps += other.gaps;
  busy += other.busy;
  last_end = std::max(last_end, other.last_end);
  numbers.include(other.numbers.low);
  numbers.include(other.numbers.high);
  ranks.merge(other.ranks);
  slowest.insert(slowest.end(), other.slowest.begin(), other.slowest.end());
  keep_slowest(slowest);
  if (other.trend_source < trend_source) {
    trend = std::move(other.trend);
    trend_source = other.trend_source;
  }
}

Percentiles StepStats::percentiles() const {
  return durations.empty() ? many.percentiles() : exact_percentiles(durations);
}

double StepStats::per_second(double amount) const {
  return amount * static_cast<double>(ranks.size()) * 1e9 /
         static_cast<double>(std::max<int64_t>(busy, 1));
}

double StepStats::throughput(double amount) const {
  const double side_by_side = std::max(
      static_cast<double>(total - profiled_total) / std::max(static_cast<double>(busy), 1.0), 1.0);
  return amount * static_cast<double>(ranks.size()) * side_by_side * 1e9 /
         std::max(wall.total, 1.0);
}

StepStatsByName step_stats(const read::RankView& view) {
  std::vector<StepStats> by_name(view.step_names().size());
  std::vector<format::Range> extents(by_name.size());
  if (by_name.size() == 1) by_name[0].durations.reserve(view.steps().size());
  const bool has_windows = std::ranges::any_of(
      view.processes(), [](const read::Process* process) { return !process->windows.empty(); });
  std::vector<std::vector<const Step*>> beside_windows(by_name.size());
  const auto add = [&](const Step& step) {
    if (!step.counted()) return;
    if (has_windows) beside_windows[step.name].push_back(&step);
    StepStats& stats = by_name[step.name];
    stats.durations.push_back(step.duration());
    stats.total += step.duration();
    stats.with_scopes += step.thinned ? 0 : 1;
    stats.with_scopes_total += step.thinned ? 0 : step.duration();
    stats.gaps += std::max<int64_t>(step.gap, 0);
    stats.numbers.include(step.number);
    extents[step.name].include(step.start);
    extents[step.name].include(step.end);
    if (stats.slowest.size() < StepStats::kSlowest ||
        step.duration() > stats.slowest.back().duration) {
      stats.slowest.push_back({view.processes()[step.process], step.number, step.start,
                               step.duration(), step.duration()});
      keep_slowest(stats.slowest);
    }
  };
  if (view.tracks().size() == 1) {
    std::ranges::for_each(view.steps(), add);
  } else {
    std::vector<const Step*> in_order;
    for (const Step& step : view.steps()) in_order.push_back(&step);
    std::ranges::sort(in_order, {}, &Step::start);
    for (const Step* step : in_order) add(*step);
  }

  const read::Process& first = *view.processes().front();
  StepStatsByName result;
  for (size_t name = 0; name < by_name.size(); ++name) {
    StepStats& stats = by_name[name];
    if (stats.durations.empty()) continue;
    // Steps side by side take less time than their sum, and other steps' time is not theirs.
    stats.busy = std::min(stats.total + stats.gaps, extents[name].high - extents[name].low);
    stats.last_end = extents[name].high;
    set_profiled_apart(stats, view, beside_windows[name]);
    stats.ranks = {first.rank};
    stats.trend = trend_of(stats.durations);
    stats.trend_source = {-first.attempt, first.rank};
    result.emplace(view.step_names()[name], std::move(stats));
  }
  return result;
}

}  // namespace stepscope::analyze
