#include "analyze/value_stats.hpp"

namespace stepscope::analyze {
namespace {

constexpr size_t kMostMetrics = 10'000;

}  // namespace

void ValueStats::merge(const ValueStats& other) {
  count += other.count;
  nonfinite += other.nonfinite;
  sum += other.sum;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  if (other.first.time < first.time) first = other.first;
  if (other.last.time > last.time) last = other.last;
}

void Values::add_metric(const format::Series& series, const ValueStats& stats) {
  if (metrics.size() < kMostMetrics || metrics.contains(series)) {
    metrics[series].merge(stats);
  } else {
    left_some_out = true;
  }
}

[[gnu::flatten]] void Values::add(const read::RankView& view, read::RankView::OpenPart& part,
                                  bool picks_steps) {
  const std::vector<format::Series>& series = part.chunk.series;
  std::vector<ValueStats> stats(series.size());
  std::map<std::pair<uint32_t, uint32_t>, double> work_here;
  part.for_each_value([&](const format::Value& value) {
    const bool is_work = series[value.series].kind == format::SeriesKind::work;
    if (picks_steps || is_work) {
      const read::Step* step = part.step_of(value);
      if (!view.wants(step)) return;
      if (is_work && step != nullptr && step->finished) {
        work_here[{step->name, value.series}] += value.value;
      }
    }
    stats[value.series].add(value.time, value.value);
  });

  for (const auto& [key, amount] : work_here) {
    work[{view.step_names()[key.first], series[key.second].name}] += amount;
  }
  for (size_t index = 0; index < series.size(); ++index) {
    if (stats[index].count == 0 || series[index].kind == format::SeriesKind::work) continue;
    if (series[index].is_counter()) {
      counters[&part.process][series[index]].merge(stats[index]);
    } else {
      add_metric(series[index], stats[index]);
    }
  }
}

void Values::merge(Values other) {
  counters.merge(other.counters);  // which leaves those of the processes that both have
  for (const auto& [series, stats] : other.metrics) add_metric(series, stats);
  for (const auto& [process, by_series] : other.counters) {
    for (const auto& [series, stats] : by_series) counters[process][series].merge(stats);
  }
  for (const auto& [key, amount] : other.work) work[key] += amount;
  left_some_out = left_some_out || other.left_some_out;
}

}  // namespace stepscope::analyze
