#include "steptable/warm_up.hpp"

#include <cmath>

#include "thresholds.hpp"

namespace stepscope::steptable {
namespace {

double compile_time(const Loop& loop, size_t row) {
  double time = 0;
  for (const Column& column : loop.columns)
    time += column.role == Role::compile ? column.own(row) : 0;
  return time;
}

Times first_totals(const Loop& loop) {
  Times totals(std::min(loop.size() - loop.unsettled, limit::kWarmUpBaseline));
  for (const Column& column : loop.columns) {
    for (size_t row = 0; row < totals.size(); ++row) totals[row] += column.ns[row];
  }
  return totals;
}

}  // namespace

size_t warm_up_length(const Loop& loop, const read::Selection& selection) {
  const size_t settled = loop.size() - loop.unsettled;
  if (settled < 2 || loop.thinned || !loop.process->begins_stepping_after(selection.starts.low) ||
      (loop.process->is_a_trace() && loop.steps.front()->number > 0))
    return 0;
  const Times totals = first_totals(loop);
  const double typical = median(std::span(totals).subspan(1));
  const size_t most = std::clamp<size_t>(settled / limit::kWarmUpPart, 1, limit::kLongestWarmUp);
  size_t length = 1;
  for (size_t row = 1; row < std::min(limit::kStepsThatCompile, settled - 1); ++row) {
    if (compile_time(loop, row) > 0) length = row + 1;
  }
  while (length < most && totals[length] > limit::kStillWarming * typical) ++length;
  return length;
}

WarmUp measure_warm_up(const Loop& loop, size_t length) {
  const Times totals = first_totals(loop);
  const double typical = median(std::span(totals).subspan(1));
  WarmUp warm_up{std::string(loop.name),
                 {loop.steps.front()->number, loop.steps[length - 1]->number}};
  for (size_t row = 0; row < length; ++row) {
    warm_up.extra_ns += std::llround(std::max(totals[row] - typical, 0.0));
    warm_up.compile_ns += std::llround(compile_time(loop, row));
  }
  warm_up.total_extra_ns = warm_up.extra_ns;
  return warm_up;
}

std::vector<bool> ordinary_rows(const Loop& loop, size_t warm_up, const read::Step* other) {
  std::vector<bool> kept(loop.size(), true);
  std::fill_n(kept.begin(), warm_up, false);
  std::fill_n(kept.rbegin(), loop.unsettled, false);
  if (loop.steps.back() == other) kept.back() = false;
  for (const read::OperatorWindow& window : loop.process->windows) {
    for (size_t row = 0; row < loop.size(); ++row) {
      const read::Step& step = *loop.steps[row];
      const auto gap = static_cast<int64_t>(loop.columns[Loop::kGap].ns[row]);
      if (window.slowed(step.start, step.end + gap)) kept[row] = false;
    }
  }
  for (const format::Range& pause : loop.own_pauses) {
    if (pause.low >= loop.steps.front()->start && pause.low < loop.steps.back()->end)
      kept[loop.row_at(pause.low)] = false;
  }
  return kept;
}

std::vector<bool> steady_rows(const Loop& loop, const read::Selection& selection) {
  std::vector<bool> kept = ordinary_rows(loop, warm_up_length(loop, selection));
  const Cells& gaps = loop.columns[Loop::kGap].ns;
  if (loop.size() > 2 &&
      gaps[loop.size() - 1] >
          2 * gaps[loop.size() - 2] + static_cast<double>(loop.steps.back()->duration()))
    kept.back() = false;
  if (std::ranges::find(kept, true) == kept.end()) kept.flip();
  return kept;
}

}  // namespace stepscope::steptable
