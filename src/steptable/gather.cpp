#include "steptable/gather.hpp"

#include "base/parallel.hpp"
#include "format/found_work.hpp"
#include "steptable/early_stalls.hpp"
#include "steptable/rounds.hpp"
#include "steptable/statistics.hpp"
#include "steptable/value_filler.hpp"
#include "steptable/wall.hpp"

namespace stepscope::steptable {
namespace {

using format::StackKind;
using read::RankView;

constexpr size_t kMostUnits = 16;

// Columns grow slice by slice, so that the threads share the cost of their pages.
template <class T, class Combine>
void merge_strip(Times& column, size_t rows, float blank, const Strip<T>& strip, Combine combine) {
  const size_t end = std::min(strip.first + strip.cells.size(), rows);
  column.reserve(rows);
  if (column.size() < end) column.resize(end, blank);
  for (size_t row = strip.first; row < end; ++row)
    column[row] = static_cast<float>(
        combine(column[row], static_cast<double>(strip.cells[row - strip.first])));
}

void merge_values(Loop& loop, const format::Series& series, const Strip<double>& strip) {
  const auto combine = [adds = series.adds_up()](double known, double more) {
    return std::isnan(more) ? known : adds && !std::isnan(known) ? known + more : more;
  };
  if (series.kind == format::SeriesKind::work) {
    const bool is_found = format::is_found_work(series.name);
    if (loop.work_unit.empty() && !is_found) loop.work_unit = series.name;
    if (is_found || loop.amounts.size() < kMostUnits || loop.amounts.contains(series.name))
      merge_strip(loop.amounts[series.name].edit(), loop.size(), 0, strip, combine);
  } else if (loop.metrics.size() < kMostMetrics || loop.metrics.contains(series.name)) {
    merge_strip(loop.metrics[series.name].edit(), loop.size(), NAN, strip, combine);
  }
}

void choose_work(Loop& loop) {
  for (auto& [name, amounts] : loop.amounts) amounts.edit().resize(loop.size());
  if (!loop.work_unit.empty()) {
    loop.work = copy_of(loop.amounts.at(loop.work_unit));
    return;
  }
  for (const format::Series& found : {format::kFoundTokens, format::kFoundSamples}) {
    const auto amounts = loop.amounts.find(found.name);
    if (amounts == loop.amounts.end()) continue;
    loop.work_unit = found.unit;
    loop.work_was_found = true;
    loop.work = copy_of(amounts->second);
    // A step whose batch was not seen did not do nothing.
    std::ranges::replace(loop.work, 0.0F, static_cast<float>(median(loop.work)));
    return;
  }
}

void merge_facts(ProcessFacts& facts, const ProcessFacts& more) {
  for (const auto& [name, points] : more.counters)
    facts.counters[name].insert(facts.counters[name].end(), points.begin(), points.end());
  facts.open_scopes.insert(facts.open_scopes.end(), more.open_scopes.begin(),
                           more.open_scopes.end());
  facts.scopes += more.scopes;
  facts.values += more.values;
  facts.lags += more.lags;
  facts.readings += more.readings;
}

// Those of the selected steps, and the time before or after them unless other steps have it.
format::Range selected_times(const RankView& view) {
  format::Range own;
  format::Range all;
  for (const read::Step& step : view.steps()) {
    for (const int64_t time : {step.start, step.end}) {
      all.include(time);
      if (step.selected) own.include(time);
    }
  }
  return {own.low > all.low ? own.low : format::kLowest,
          own.high < all.high ? own.high : format::kHighest};
}

// With one reading on each side.
void keep_within(Points& points, format::Range times) {
  if (const auto after = std::ranges::upper_bound(points, times.high, {}, &Point::time);
      after != points.end())
    points.erase(after + 1, points.end());
  if (const auto first = std::ranges::lower_bound(points, times.low, {}, &Point::time);
      first != points.begin())
    points.erase(points.begin(), first - 1);
}

}  // namespace

Gatherer::Gatherer(const RankView& view, std::optional<std::string_view> only_name,
                   bool among_ranks)
    : view_(view), among_ranks_(among_ranks), cells_(view, only_name, rank_.loops) {
  rank_.other_steps_ns = cells_.other_steps_ns();
  for (Loop& loop : rank_.loops) columns_.try_emplace(&loop, loop.columns, loop.size());
  for (const auto& track : view.tracks())
    tracks_[{track.process, track.track}].steps = track.step_index;
  read_stacks();
}

// They come first, as one may be stored after the scopes that it was taken in.
void Gatherer::read_stacks() {
  for (size_t part = 0; part < view_.parts().size(); ++part) {
    if (!view_.parts()[part].may_have_stacks) continue;
    view_.with_part(part, [&](RankView::OpenPart& open) {
      std::ranges::move(open.chunk.stacks(),
                        std::back_inserter(rank_.processes[&open.process].stacks));
    });
  }
  for (uint32_t process = 0; process < view_.processes().size(); ++process) {
    ProcessFacts& facts = rank_.processes[view_.processes()[process]];
    std::ranges::stable_sort(facts.stacks, {}, &format::Stack::time);
    for (const format::Stack& stack : facts.stacks) {
      if (stack.kind == StackKind::loop) facts.loop_places.push_back(&stack);
      const auto track = tracks_.find({process, stack.track});
      if (track != tracks_.end() &&
          (stack.kind == StackKind::sample || stack.kind == StackKind::call ||
           stack.kind == StackKind::profile))
        track->second.stacks.push_back(&stack);
    }
  }
}

std::vector<size_t> Gatherer::merge_loop(Loop& loop, const LoopSlice& slice) {
  std::vector<size_t> places;
  for (const Column& own : slice.columns) {
    const size_t index = places.size();
    places.push_back(own.is_scope()
                         ? columns_.at(&loop).find(places[own.parent], slice.names[index], own.role)
                         : index);
    Column& column = loop.columns[places.back()];
    merge_strip(column.ns.edit(), loop.size(), 0, slice.times[index], std::plus<double>());
    column.in_gaps += own.in_gaps;
    if (own.longest > column.longest)
      std::tie(column.longest, column.args) = std::tie(own.longest, own.args);
  }
  for (const auto& [stack, row, column] : slice.samples) {
    (stack->kind == StackKind::profile ? loop.profile : loop.samples)
        .push_back({stack, row, places[column]});
  }
  for (const auto& [series, strip] : slice.values) merge_values(loop, series, strip);
  return places;
}

void Gatherer::merge(Filling& filling) {
  filling.sweep.join(tracks_);
  const Slice& slice = filling.slice;
  std::map<Loop*, std::vector<size_t>> places;
  for (const auto& [loop, own] : slice.loops) places[loop] = merge_loop(*loop, own);
  device_tracks_.add(slice, places);
  for (const auto& [process, facts] : slice.processes) merge_facts(rank_.processes[process], facts);
  for (const Occurrence& occurrence : slice.occurrences) occurrences_.add(occurrence);
  for (const format::Series& series : slice.recorded_nonfinite) {
    if (rank_.recorded_nonfinite.size() < kMostNonfinite) rank_.recorded_nonfinite.insert(series);
  }
}

RankFacts Gatherer::finish() && {
  Filling rest(*this);
  rest.sweep.place_last_stacks();
  merge(rest);
  const format::Range times = view_.wants(nullptr) ? format::Range::all() : selected_times(view_);
  for (auto& [process, facts] : rank_.processes) {
    for (auto& [name, points] : facts.counters) {
      if (!std::ranges::is_sorted(points, {}, &Point::time))
        std::ranges::stable_sort(points, {}, &Point::time);
      keep_within(points, times);
    }
  }
  for (Loop& loop : rank_.loops) {
    for (const auto& [end, length] : rank_.processes[loop.process].counter(format::kOwnPause))
      loop.own_pauses.push_back({end - static_cast<int64_t>(std::min(length, kLongestTime)), end});
    for (Column& column : loop.columns) column.ns.edit().resize(loop.size());
    choose_work(loop);
    for (auto& [name, values] : loop.metrics) {
      values.edit().resize(loop.size(), NAN);
      if (!rank_.recorded_nonfinite.empty()) std::ranges::replace(values.edit(), INFINITY, NAN);
    }
    for (const size_t column : {Loop::kUntracked, Loop::kGap}) {
      for (float& time : loop.columns[column].ns.edit()) time = std::max(time, 0.0F);  // rounding
    }
  }
  occurrences_.add_gradient_waits(columns_);
  rank_.device_tracks = std::move(device_tracks_).finish(view_, cells_, rank_);
  for (Loop& loop : rank_.loops) {
    for (auto* samples : {&loop.samples, &loop.profile}) {
      std::ranges::stable_sort(*samples, {}, [](const Sample& sample) {
        return std::pair(sample.row, sample.stack->time);
      });
    }
    if (among_ranks_ && loop.process->is_a_trace() && loop.size() > 0) add_collective_kernels(loop);
    if (std::optional<Loop> wall = by_wall_time(loop, rank_.device_tracks)) {
      move_stalls_before_steps(*wall, rank_.processes[loop.process]);
      loop.by_wall = std::make_shared<const Loop>(std::move(*wall));
    }
    move_stalls_before_steps(loop, rank_.processes[loop.process]);
  }
  return std::move(rank_);
}

RankFacts gather(const RankView& view, std::optional<std::string_view> only_name,
                 bool among_ranks) {
  Gatherer gatherer(view, only_name, among_ranks);
  const size_t slices = view.count_slices();
  const auto fill = [&](size_t slice) {
    auto own = std::make_unique<Gatherer::Filling>(gatherer);
    view.for_each_part(slice, slices, [&](RankView::OpenPart& part, size_t index) {
      own->sweep.begin(part, view.parts()[index].process);
      format::replay_scopes(part.chunk, part.last, own->sweep);
      ValueFiller values(own->slice, gatherer.cells(), part);
      part.for_each_value([&](const format::Value& value) { values.add(value); });
    });
    return own;
  };
  base::parallel_in_order(slices, fill, [&](const auto& filling) { gatherer.merge(*filling); });
  return std::move(gatherer).finish();
}

}  // namespace stepscope::steptable
