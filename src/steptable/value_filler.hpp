#pragma once

#include "steptable/slice.hpp"

namespace stepscope::steptable {

inline constexpr size_t kMostMetrics = 32;
inline constexpr size_t kMostNonfinite = 256;

// Gives one chunk's values to their steps, and keeps the readings of the counters that are
// evidence.
class ValueFiller {
 public:
  ValueFiller(Slice& slice, const CellIndex& cells, read::RankView::OpenPart& part);

  void add(const format::Value& value) {
    const format::Series& series = part_.chunk.series[value.series];
    Target& target = targets_[value.series];
    const bool finite = std::isfinite(value.value);
    if (series.is_counter()) {
      if (target.counter != nullptr && finite) add_reading(target, value);
      return;
    }
    ++facts_.values;
    if (!finite) note_nonfinite(series);
    const auto [loop, row] = cells_.find(part_.step_of(value));
    if (loop == nullptr || (!finite && series.kind == format::SeriesKind::work)) return;
    if (target.loop != loop) aim(target, *loop, series);
    if (target.slice == nullptr) return;
    double& cell = target.slice->values[target.index].second.at(row, NAN);
    // NaN means no value yet, so infinity stands for both until the step's sum is whole.
    const double number = finite ? std::clamp(value.value, -1e30, 1e30) : INFINITY;
    cell = series.adds_up() && !std::isnan(cell) ? cell + number : number;
  }

 private:
  // Where a series goes, for the loop that its last value was in.
  struct Target {
    Points* counter = nullptr;
    bool may_pool = false;
    std::optional<int64_t> pool;  // that its last reading is in
    const Loop* loop = nullptr;
    LoopSlice* slice = nullptr;  // null if that has too many
    size_t index = 0;
  };

  void add_reading(Target& target, const format::Value& value);
  std::optional<int64_t> pool_of(const format::Value& value);
  void aim(Target& target, Loop& loop, const format::Series& series);
  void note_nonfinite(const format::Series& series);

  Slice& slice_;
  const CellIndex& cells_;
  read::RankView::OpenPart& part_;
  ProcessFacts& facts_;
  std::vector<Target> targets_;
  const Points* windows_ = nullptr;
  int64_t pool_ns_;
  int64_t last_time_ = format::kLowest;
  std::optional<int64_t> last_pool_;
};

}  // namespace stepscope::steptable
