#include "budget/budget.hpp"

#include <cmath>
#include <ranges>

#include "read/frames.hpp"
#include "steptable/line_times.hpp"

namespace stepscope::budget {
namespace {

using steptable::Column;
using steptable::Loop;
using Parts = std::map<std::string, double>;

constexpr const char* kUnnamed = "(unnamed)";
constexpr size_t kMostParts = 20;
constexpr size_t kMostLines = 200;

double total_of(const Parts& parts) {
  double total = 0;
  for (const auto& [name, ns] : parts) total += ns;
  return total;
}

// What the parts lack is unnamed. Threads that step side by side have more, and are scaled to fit.
Row make_row(std::string name, int64_t ns, const Parts& parts, const char* rest = kUnnamed) {
  Row row{std::move(name), ns};
  const double scale = std::min(static_cast<double>(ns) / std::max(total_of(parts), 1.0), 1.0);
  int64_t left = ns;
  for (const auto& [part, time] : parts) {
    const int64_t own = std::min(static_cast<int64_t>(time * scale), left);
    if (own > 0) row.parts.push_back({part, own});
    left -= std::max<int64_t>(own, 0);
  }
  std::ranges::stable_sort(row.parts, std::greater(), &Part::ns);
  while (row.parts.size() > kMostParts) {
    const int64_t smallest = row.parts.back().ns;
    row.parts.pop_back();
    row.parts.back() = {"(smaller parts)", row.parts.back().ns + smallest};
  }
  const bool is_rounding = !row.parts.empty() && left <= std::ssize(parts);
  if (is_rounding) row.parts.front().ns += left;
  if (!is_rounding && left > 0) row.parts.push_back({rest, left});
  std::ranges::stable_sort(row.parts, std::greater(), &Part::ns);
  return row;
}

// A pause stands for itself wherever it falls, and any other scope is part of the outermost.
std::string part_of(const Loop& loop, const Column* column) {
  if (column->is_pause()) return std::string(category_of(column->role));
  while (column->parent != Loop::kUntracked) column = &loop.columns[column->parent];
  return column->path;
}

class BudgetMaker {
 public:
  BudgetMaker(const read::Process& process, const steptable::RankFacts& rank)
      : process_(process), rank_(rank) {}

  void add_outside(const char* name, format::Range times, Parts parts,
                   const char* rest = kUnnamed) {
    const steptable::ProcessFacts& facts = rank_.processes.at(&process_);
    const auto earlier = main_stacks(facts, {format::kLowest, times.low - 1});
    for (const format::Stack* stack : main_stacks(facts, times)) {
      // The last sum of a line of the loop reaches back into it. Its time is a random one of its
      // own.
      const bool goes_on = std::ranges::any_of(
          earlier, [&](const auto* own) { return own->frames == stack->frames; });
      const auto ns = static_cast<double>(
          goes_on ? std::min(stack->duration, 2 * (stack->time - times.low)) : stack->duration);
      const std::string line = add_line(*stack, ns);
      parts[read::is_importing(*stack) ? "imports" : line] += ns;
    }
    budget_.rows.push_back(
        make_row(name, std::max<int64_t>(times.high - times.low, 0), parts, rest));
  }

  void add_loops(int64_t length) {
    struct Steps {
      double ns = 0;
      Parts parts;
    };
    std::map<std::string_view, Steps> by_name;
    Parts between;
    double all = 0;
    for (const Loop& loop : rank_.loops) {
      if (loop.process != &process_) continue;
      Steps& steps = by_name[loop.name];
      for (const Column& column : loop.columns) {
        const double ns = steptable::sum(column.ns);
        const double in_gaps =
            column.role == steptable::Role::gap ? ns : static_cast<double>(column.in_gaps);
        all += ns;
        steps.ns += ns - in_gaps;
        if (!column.is_scope()) continue;
        steps.parts[part_of(loop, &column)] += ns - in_gaps;
        between[part_of(loop, &column)] += in_gaps;
      }
      for (const auto& [stack, row, column, ns] : steptable::line_times(loop)) {
        const std::string line = add_line(*stack, ns);
        if (column <= Loop::kGap) (column == Loop::kGap ? between : steps.parts)[line] += ns;
      }
    }
    const double scale = std::min(static_cast<double>(length) / std::max(all, 1.0), 1.0);
    const size_t first = budget_.rows.size();
    for (const auto& [name, steps] : by_name) {
      const int64_t ns = std::clamp<int64_t>(std::llround(steps.ns * scale), 0, length);
      budget_.rows.push_back(make_row(std::string(name), ns, steps.parts));
      length -= ns;
    }
    std::ranges::stable_sort(budget_.rows | std::views::drop(first), std::greater(), &Row::ns);
    between["(steps of further names)"] = rank_.other_steps_ns;
    budget_.rows.push_back(make_row("between steps", length, between));
  }

  Budget finish(int64_t loop) && {
    budget_.attempt = process_.attempt;
    budget_.loop = loop;
    for (const Row& row : budget_.rows) budget_.wall += row.ns;
    budget_.lines = largest_lines();
    lines_.clear();
    for (const format::Stack& stack : rank_.processes.at(&process_).stacks) {
      if ((stack.kind == format::StackKind::worker_profile ||
           stack.kind == format::StackKind::late_worker_profile) &&
          !stack.frames.empty())
        add_line(stack, static_cast<double>(stack.duration));
    }
    budget_.worker_lines = largest_lines();
    return std::move(budget_);
  }

 private:
  [[nodiscard]] std::vector<Line> largest_lines() const {
    std::vector<Line> lines;
    for (const auto& [where, calls] : lines_) {
      const auto most = std::ranges::max_element(calls, {}, &Parts::value_type::second);
      lines.push_back({where, std::llround(total_of(calls)), most->first});
    }
    std::ranges::stable_sort(lines, std::greater(), &Line::ns);
    lines.resize(std::min(lines.size(), kMostLines));
    return lines;
  }

  std::string add_line(const format::Stack& stack, double ns) {
    const std::string_view cwd = process_.text("cwd");
    const format::Frame* called = read::called_frame(stack);
    std::string where = read::spell_frame(*read::telling_frame(stack), cwd);
    lines_[where][called != nullptr ? read::spell_frame(*called, cwd) : ""] += ns;
    return where;
  }

  const read::Process& process_;
  const steptable::RankFacts& rank_;
  Budget budget_;
  std::map<std::string, Parts> lines_;  // each by what it calls
};

}  // namespace

const read::Process& main_process(const read::RankView& view, const steptable::RankFacts& rank) {
  if (!rank.loops.empty()) return *rank.loops.front().process;
  return **std::ranges::min_element(view.processes(), {}, &read::Process::worker);
}

format::Range loop_times(const read::RankView& view, const read::Process& process) {
  format::Range times;
  for (const auto& track : view.tracks()) {
    if (view.processes()[track.process] != &process) continue;
    const auto first = std::ranges::find_if(track.steps, &read::Step::selected);
    if (first == track.steps.end()) continue;
    times.include(first->start);
    for (const read::Step& step : track.steps) {
      if (step.selected) times.high = std::max(times.high, step.end);
    }
  }
  return times;
}

std::vector<const format::Stack*> main_stacks(const steptable::ProcessFacts& facts,
                                              format::Range times) {
  std::vector<const format::Stack*> stacks;
  for (const format::Stack& stack : facts.stacks) {
    if (stack.kind == format::StackKind::profile && stack.thread == format::kMainThread &&
        times.contains(stack.time) && !stack.frames.empty())
      stacks.push_back(&stack);
  }
  return stacks;
}

Budget make_budget(const read::RankView& view, const read::Selection& selection,
                   const steptable::RankFacts& rank) {
  const read::Process& process = main_process(view, rank);
  const format::Range loop = loop_times(view, process);
  const int64_t length = loop.empty() ? 0 : loop.high - loop.low;
  const int64_t born = std::min(process.time("born_ns").value_or(process.start), process.start);
  const int64_t end = process.ending.last_seen;
  const Parts unrecorded{{"(before recording)", static_cast<double>(process.start - born)}};
  // The sampler stops before Python takes its modules apart.
  const bool exited = process.ending.exit_code &&
                      !main_stacks(rank.processes.at(&process), format::Range::all()).empty();
  const char* rest = exited ? "(Python's exit)" : kUnnamed;
  BudgetMaker maker(process, rank);
  const bool whole = !selection.picks_steps();
  if (whole && loop.empty()) maker.add_outside("no steps", {born, end}, unrecorded, rest);
  if (whole && !loop.empty()) maker.add_outside("start-up", {born, loop.low}, unrecorded);
  if (!loop.empty()) maker.add_loops(length);
  if (whole && !loop.empty()) {
    const bool ended = process.ending.state != read::State::running;
    maker.add_outside(ended ? "shut-down" : "since the last step", {loop.high, end}, {}, rest);
  }
  return std::move(maker).finish(length);
}

}  // namespace stepscope::budget
