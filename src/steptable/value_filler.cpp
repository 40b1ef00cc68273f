#include "steptable/value_filler.hpp"

#include "read/step_values.hpp"

namespace stepscope::steptable {
namespace {

bool is_evidence(std::string_view counter) {
  constexpr std::array kEnds{
      "rss_bytes",        "cpu_ns",          "run_queue_ns",    "_faults",
      "window_ns",        "work_ns",         "steal_percent",   "throttled_ns",
      "_throttled",       "sm_clock_mhz",    "allocated_bytes", "reserved_bytes",
      "used_bytes",       "available_bytes", "total_bytes",     "memory_bytes",
      "limit_bytes",      "limit_cores",     "retries",         "utilization_percent",
      "throttle_reasons", "cpu_percent",     "held_bytes",      "mapped_bytes",
      "free_bytes",       "own_pause_ns",    "copied_bytes",    "kept_bytes",
      "size_bytes"};
  return std::ranges::any_of(kEnds, [&](const char* end) { return counter.ends_with(end); });
}

}  // namespace

ValueFiller::ValueFiller(Slice& slice, const CellIndex& cells, read::RankView::OpenPart& part)
    : slice_(slice), cells_(cells), part_(part), facts_(slice.processes[&part.process]) {
  for (const format::Series& series : part.chunk.series) {
    const bool kept = series.is_counter() && is_evidence(series.name);
    targets_.push_back({.counter = kept ? &facts_.counters[series.name] : nullptr});
  }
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
