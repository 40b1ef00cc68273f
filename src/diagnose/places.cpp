#include "diagnose/places.hpp"

#include <ranges>

#include "diagnose/wording.hpp"

namespace stepscope::diagnose {

using format::Frame;
using format::Stack;

const Frame* telling_frame(const Stack& stack) {
  const auto found = std::ranges::min_element(stack.frames, {}, &Frame::owner);
  return found == stack.frames.end() ? nullptr : &*found;
}

std::vector<std::string> describe(const Stack& stack, const read::Process& process) {
  std::vector<std::string> frames;
  for (const Frame& frame : stack.frames) frames.push_back(say::frame(frame, process.text("cwd")));
  return frames;
}

InLoop position_in_loop(const Stack& stack, const Stack& place) {
  const auto of_user = [](const Stack& whole) {
    std::vector<const Frame*> frames;
    for (const Frame& frame : whole.frames | std::views::reverse) {
      if (frame.owner == Frame::Owner::user) frames.push_back(&frame);
    }
    return frames;
  };
  const auto here = of_user(stack);
  const auto there = of_user(place);
  // Both are followed inwards to where they part. A library's loop is the line that called it.
  bool in_loop = false;
  size_t depth = 0;
  for (; depth < std::min(here.size(), there.size()); ++depth) {
    const Frame& now = *here[depth];
    const Frame& then = *there[depth];
    if (now.file != then.file || now.function != then.function) break;
    in_loop = in_loop || (now.line >= then.loop_first && now.line <= then.loop_last);
    if (now.line == then.line) continue;
    if (!in_loop) return InLoop::outside;
    return now.line < then.line ? InLoop::before_step : InLoop::after_step;
  }
  return in_loop || (depth > 0 && depth == there.size()) ? InLoop::after_step : InLoop::outside;
}

Blame::Blame(const Loop& loop, size_t column, double usual_ns, const std::vector<bool>& is_slow)
    : loop_(loop), column_(column) {
  double all = 0;
  for (const Sample& sample : loop.samples) {
    const Frame* frame = telling_frame(*sample.stack);
    if (sample.column != column || is_slow[sample.row] || frame == nullptr) continue;
    usual_[{frame->file, frame->line}] += static_cast<double>(sample.stack->duration);
    all += static_cast<double>(sample.stack->duration);
  }
  for (auto& [line, time] : usual_) time *= all > 0 ? usual_ns / all : 0;
}

Blame::Verdict Blame::of(std::span<const size_t> rows) const {
  std::map<Line, Verdict> lines;
  Verdict entered;
  double sampled_rows = 0;
  for (const size_t row : rows) {
    bool sampled = false;
    for (const auto& [stack, its_row, column] : loop_.samples_of(row)) {
      const Frame* frame = telling_frame(*stack);
      if (column != column_ || frame == nullptr) continue;
      if (stack->kind == format::StackKind::call) {
        if (!entered) entered = {stack, frame};
        continue;
      }
      sampled = true;
      Verdict& line = lines[{frame->file, frame->line}];
      if (!line || stack->duration > line.stack->duration) line = {stack, frame, line.excess};
      line.excess += static_cast<double>(stack->duration);
    }
    sampled_rows += sampled ? 1 : 0;
  }
  Verdict worst;
  for (auto& [key, line] : lines) {
    if (const auto known = usual_.find(key); known != usual_.end()) line.usual = known->second;
    line.excess -= line.usual * sampled_rows;
    if (line.excess > worst.excess) worst = line;
  }
  // A pause is wherever it was set off, whatever code it runs.
  if (entered && (!worst || loop_.columns[column_].is_pause())) return entered;
  if (worst || loop_.columns[column_].role <= Role::scope) return worst;
  for (const auto& [stack, row, column] : loop_.samples) {
    if (column == column_ && stack->kind == format::StackKind::call &&
        telling_frame(*stack) != nullptr && loop_.columns[column_].role != Role::gc) {
      return {stack, telling_frame(*stack)};
    }
  }
  return worst;
}

void Blame::place(Finding& finding, std::span<const size_t> rows) const {
  const Verdict verdict = of(rows);
  if (!verdict) return;
  finding.where = say::frame(*verdict.frame, loop_.process->text("cwd"));
  finding.stacks = {{.frames = describe(*verdict.stack, *loop_.process)}};
}

}  // namespace stepscope::diagnose
