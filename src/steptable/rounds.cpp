#include "steptable/rounds.hpp"

#include "steptable/warm_up.hpp"
#include "traces/categories.hpp"

namespace stepscope::steptable {
namespace {

const std::vector<int64_t>& ends_of(const Loop& loop) {
  return loop.collective_ends.empty() ? loop.backward_ends : loop.collective_ends;
}

bool is_between_two(const Column& column) {
  const std::string_view name = std::string_view(column.path).substr(column.path.rfind('/') + 1);
  return column.role == Role::collective && (name.find("send") != std::string_view::npos ||
                                             name.find("recv") != std::string_view::npos);
}

// An all-to-all has the kernels of sends and receives, but is the same job everywhere.
std::string job_of_trace(const Loop& loop) {
  const traces::OperatorTrace& trace = *loop.process->windows[0].whole_process;
  std::set<std::string_view> calls;
  size_t kernels = 0;
  bool sends = false;
  for (const traces::Operator& own : trace.operators) {
    const std::string_view name = trace.texts[own.name];
    if (own.kind == traces::OperatorKind::kernel) {
      ++kernels;
      sends = sends || name.find("SendRecv") != std::string_view::npos;
    } else if (traces::is_collective_annotation(name)) {
      if (name.find("all_to_all") != std::string_view::npos) return {};
      calls.insert(name);  // a send's has the places of both ends in their group
    }
  }
  std::string job = std::to_string(kernels / loop.size());
  for (const std::string_view call : calls) job.append(" ").append(call);
  return sends ? job : "";
}

// It has too few steps to spare the first.
std::vector<Round> rounds_of_trace(const Loop& loop) {
  const Times waits = waits_of(loop);
  const Times lengths = loop.wall().totals();
  std::vector<Round> rounds;
  for (size_t row = 0; row < waits.size(); ++row) {
    const double wait = std::clamp(waits[row], 0.0F, lengths[row]);
    if (ends_of(loop)[row] != 0 &&
        (row == 0 || loop.steps[row]->number > loop.steps[row - 1]->number))
      rounds.push_back({{0, loop.steps[row]->number}, row, row, lengths[row] - wait, wait});
  }
  return rounds;
}

}  // namespace

bool holds_the_wait(const Loop& loop, const Column& column) {
  return loop.collective_ends.empty() ? column.is_backward() : column.role == Role::collective;
}

Times waits_of(const Loop& loop) {
  Times waits = loop.collectives_on_device;
  waits.resize(ends_of(loop).size());
  for (const Column& column : loop.columns) {
    if (!holds_the_wait(loop, column)) continue;
    for (size_t row = 0; row < waits.size(); ++row) waits[row] += column.ns[row];
  }
  return waits;
}

std::vector<Round> rounds_of(const Loop& loop) {
  if (loop.process->is_a_trace()) return rounds_of_trace(loop);
  const std::vector<int64_t>& ends = ends_of(loop);
  const Times waits = waits_of(loop);
  // When a thinned step's last collective ended is not known. A round is then its step and the gap
  // after it, which stands for the one before.
  const bool thinned = !loop.process->text("scopes_every").empty();
  const Times totals = thinned ? loop.wall().totals() : Times();
  std::vector<Round> rounds;
  int64_t lap = 0;
  std::optional<size_t> previous;
  for (size_t row = 0; row < ends.size(); ++row) {
    const read::Step& step = *loop.steps[row];
    if (row > 0 && step.number <= loop.steps[row - 1]->number) ++lap;
    if (ends[row] == 0) continue;
    if (previous) {
      const int64_t from = thinned ? step.start : ends[*previous];
      const bool profiled = std::ranges::any_of(loop.process->windows, [&](const auto& window) {
        return window.slowed(from, ends[row]);
      });
      const double length =
          thinned ? totals[row] : static_cast<double>(std::max<int64_t>(ends[row] - from, 0));
      const double wait = std::clamp<double>(waits[row], 0, length);
      if (!profiled && !read::overlaps_loss(loop.losses, {from, ends[row]}))
        rounds.push_back(
            {{lap, step.number}, thinned ? row : *previous + 1, row, length - wait, wait});
    }
    previous = row;
  }
  return rounds;
}

std::vector<Round> steady_rounds(const Loop& loop, const read::Selection& selection) {
  std::vector<Round> rounds = rounds_of(loop);
  if (loop.process->is_a_trace()) return rounds;
  const size_t warm_up = warm_up_length(loop.wall(), selection);
  std::erase_if(rounds, [&](const Round& round) { return round.first_row <= warm_up; });
  return rounds;
}

std::string job_of(const Loop& loop) {
  if (loop.process->is_a_trace()) return job_of_trace(loop);

  if (const std::string_view stage = loop.process->text("pipeline_stage"); !stage.empty())
    return std::string(stage);
  const auto in_every_step = [](const Column& column) {
    return is_between_two(column) && median(column.ns) > 0;
  };
  // A simulation's ranks exchange their borders, and all do one job.
  if (!loop.trains() || std::ranges::none_of(loop.columns, in_every_step)) return {};
  // The first stage sends before it receives, and the last receives before its forward pass.
  std::string job(loop.process->text("model_shape"));
  for (const Column& column : loop.columns) {
    if (in_every_step(column) || column.is_backward() || column.path.ends_with("forward"))
      job.append(" ").append(column.path);
  }
  return job;
}

void add_collective_kernels(Loop& loop) {
  Times on_device(loop.size());
  std::vector<int64_t> ends(loop.size());
  const int64_t ahead = loop.process->capture.clock_ahead();
  const traces::OperatorTrace& trace = *loop.process->windows[0].whole_process;
  const std::vector<int64_t> launched = traces::launch_times(trace);
  // Until when anything has run, and anything else: a collective is a wait only while it is alone.
  int64_t busy = format::kLowest;
  int64_t computing = format::kLowest;
  const auto extend = [](int64_t& until, const traces::Operator& work) {
    const int64_t from = std::max(until, work.start);
    return (until = std::max(from, work.end())) - from;
  };
  for (size_t index = 0; index < launched.size(); ++index) {
    const traces::Operator& work = trace.operators[index];
    if (!work.on_device()) continue;
    const bool meets = traces::is_collective_kernel(trace.texts[work.name]);
    const int64_t alone = extend(busy, work) - (meets ? 0 : extend(computing, work));
    if (launched[index] < loop.steps.front()->start + ahead) continue;
    const size_t row = loop.row_at(launched[index] - ahead);
    on_device[row] += static_cast<float>(alone);
    if (meets) ends[row] = std::max(ends[row], work.end() - ahead);
  }
  if (std::ranges::max(ends) == 0) return;
  loop.collective_ends = std::move(ends);
  loop.collectives_on_device = {};
  const Times on_host = waits_of(loop);
  for (size_t row = 0; row < loop.size(); ++row) on_device[row] -= on_host[row];
  loop.collectives_on_device = std::move(on_device);
}

}  // namespace stepscope::steptable
