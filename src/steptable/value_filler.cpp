#include "steptable/value_filler.hpp"

#include <utility>

#include "read/step_values.hpp"

namespace stepscope::steptable {
namespace {

constexpr int64_t kMostPools = 16384;
constexpr int64_t kShortestPool = 2'000'000'000;
constexpr double kSlowStep = 1.25;  // times the one before

bool is_evidence(std::string_view counter) {
  constexpr std::array kEnds{
      "rss_bytes",        "cpu_ns",          "run_queue_ns",    "_faults",
      "window_ns",        "work_ns",         "steal_percent",   "throttled_ns",
      "_throttled",       "sm_clock_mhz",    "allocated_bytes", "reserved_bytes",
      "used_bytes",       "available_bytes", "total_bytes",     "memory_bytes",
      "limit_bytes",      "limit_cores",     "retries",         "utilization_percent",
      "throttle_reasons", "cpu_percent",     "held_bytes",      "mapped_bytes",
      "free_bytes",       "own_pause_ns",    "copied_bytes",    "kept_bytes",
      "size_bytes",       "explicit_gc_ns"};
  return std::ranges::any_of(kEnds, [&](const char* end) { return counter.ends_with(end); });
}

}  // namespace

ValueFiller::ValueFiller(Slice& slice, const CellIndex& cells, read::RankView::OpenPart& part)
    : slice_(slice),
      cells_(cells),
      part_(part),
      facts_(slice.processes[&part.process]),
      pool_ns_(part.view().duration() / kMostPools) {
  for (const format::Series& series : part.chunk.series) {
    const bool kept = series.is_counter() && is_evidence(series.name);
    targets_.push_back({.counter = kept ? &facts_.counters[series.name] : nullptr,
                        .may_pool = pool_ns_ >= kShortestPool && series.name != format::kOwnPause});
    if (series.name == "counter_window_ns") windows_ = targets_.back().counter;
  }
}

// A slow step keeps its own readings, as it does when they are recorded.
std::optional<int64_t> ValueFiller::pool_of(const format::Value& value) {
  if (std::exchange(last_time_, value.time) == value.time) return last_pool_;
  const auto [loop, row] = cells_.find(part_.step_of(value));
  const auto length = [&](size_t its) { return static_cast<double>(loop->steps[its]->duration()); };
  const bool is_slow = loop != nullptr && row > 0 && length(row) > kSlowStep * length(row - 1);
  return last_pool_ = is_slow ? std::nullopt : std::optional(value.time / pool_ns_);
}

// On a run of days, neighbouring readings are pooled, so that memory does not grow with its length.
void ValueFiller::add_reading(Target& target, const format::Value& value) {
  if (target.counter == windows_) ++facts_.readings;
  const std::optional<int64_t> pool = target.may_pool ? pool_of(value) : std::nullopt;
  if (std::exchange(target.pool, pool) != pool || !pool) {
    target.counter->push_back({value.time, value.value});
    return;
  }
  Point& last = target.counter->back();
  last = {value.time, value.value + (part_.chunk.series[value.series].adds_up() ? last.value : 0)};
}

void ValueFiller::aim(Target& target, Loop& loop, const format::Series& series) {
  LoopSlice& own = slice_.of(loop);
  const format::Series key = read::without_unit(series);
  const auto known = std::ranges::find(own.values, key, &decltype(own.values)::value_type::first);
  target = {.loop = &loop, .slice = &own, .index = static_cast<size_t>(known - own.values.begin())};
  if (known != own.values.end()) return;
  // Some of them are the merge's to leave out, and work must find room behind those.
  if (own.values.size() < kMostMetrics * (series.kind == format::SeriesKind::work ? 3 : 2)) {
    own.values.emplace_back(key, Strip<double>());
  } else {
    target.slice = nullptr;
  }
}

void ValueFiller::note_nonfinite(const format::Series& series) {
  if (slice_.recorded_nonfinite.size() < kMostNonfinite)
    slice_.recorded_nonfinite.insert(read::without_unit(series));
}

}  // namespace stepscope::steptable
