#include "diagnose/diagnosis.hpp"

#include <cmath>
#include <utility>

#include "diagnose/detectors.hpp"
#include "steptable/own_cost.hpp"

namespace stepscope::diagnose {
namespace {

double time_of(const std::deque<Loop>& loops) {
  double time = 0;
  for (const Loop& loop : loops) {
    for (const Column& column : loop.wall().columns)
      time += column.role != Role::idle ? sum(column.ns) : 0;
  }
  return time;
}

void run_detectors(Ledger& ledger, const Loop& whole) {
  const std::vector<LineTime> times = line_times(ledger.loop);
  find_gpu_throttling(ledger);
  for (const Column& column : ledger.loop.columns) ledger.stretch.push_back(sum(column.ns));
  find_contention(ledger);
  for (size_t index = 0; index < ledger.stretch.size(); ++index) {
    const double left = std::max(sum(ledger.loop.columns[index].ns), 1.0);
    ledger.stretch[index] = std::max(ledger.stretch[index] / left, 1.0);
  }

  find_pauses(ledger);
  allow_for_work(ledger);
  find_input_wait(ledger);
  find_slowdowns(ledger);
  find_stalls(ledger);
  find_settings(ledger, times);
  find_steady_lines(ledger, whole, times);
  find_steady_faults(ledger);
}

// glibc's allocator takes to giving pages back, and stops, in programs that have not changed.
bool comes_and_goes_by_itself(const Finding& finding) {
  const bool on_own_line = !finding.where.empty() && finding.text("place") != "scope";
  return finding.kind == Kind::slowdown && finding.has("page_faults") && !on_own_line &&
         !finding.has("holder") && finding.share < limit::kLeastRiseInFaults;
}

// The wait for a core is shared out among the scopes by estimate, which leaves small rises behind.
void drop_rises_within_noise(Findings& findings) {
  double contention = 0;
  for (const Finding& finding : findings)
    contention += finding.kind == Kind::contention ? finding.share : 0;
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.kind == Kind::slowdown && !finding.has("holder") &&
           2 * finding.share < contention &&
           finding.number("after_ns") < limit::kRiseWithinNoise * finding.number("before_ns");
  });
}

bool steps_overlap(const RankFacts& rank, std::string_view name) {
  const auto overlap = [](const read::Step* a, const read::Step* b) { return b->start < a->end; };
  return std::ranges::any_of(rank.loops, [&](const Loop& loop) {
    return loop.name == name && std::ranges::adjacent_find(loop.steps, overlap) != loop.steps.end();
  });
}

// It leaves stalls behind too, which are long only because the machine has made the steps so.
// Threads that step side by side also wait for the GIL while its holder waits for a core.
void drop_stalls_within_noise(const RankFacts& rank, Findings& findings) {
  const auto in_a_step = [](const Finding& finding) {
    return static_cast<double>(finding.cost) / std::max(finding.number("step_count"), 1.0);
  };
  std::map<std::string, double> waits;  // by step name
  for (const Finding& finding : findings) {
    if (finding.kind == Kind::contention && finding.share >= limit::kMuchContention)
      waits[finding.step_name] = in_a_step(finding);
  }
  std::erase_if(findings, [&](const Finding& finding) {
    if (finding.kind != Kind::stall || !waits.contains(finding.step_name)) return false;
    const double times_the_wait = in_a_step(finding) / waits[finding.step_name];
    return (finding.share < limit::kLeastShare && times_the_wait < 1) ||
           (times_the_wait < limit::kWaitsBehindOthers && steps_overlap(rank, finding.step_name));
  });
}

// `steps` are those that the window stands for. Several traces of one process have the same causes.
void add_kernel_findings(const predict::WindowReplay& window, const Loop* steps,
                         Findings& findings) {
  for (Finding& finding : find_in_kernels(window)) {
    const auto count = steps != nullptr ? std::ssize(steps->steps) : 1;
    finding.cost *= count;
    if (steps != nullptr) {
      finding.step_name = steps->name;
      finding.steps = {{steps->steps.front()->number, steps->steps.back()->number}};
      finding.note("step_count", count);
      finding.note("loop_steps", count);
      finding.note_whole("typical_step_ns", window.wall());
    }
    const auto same = std::ranges::find_if(findings, [&](const Finding& known) {
      return known.kind == finding.kind && known.text("cause") == finding.text("cause");
    });
    if (same == findings.end()) {
      findings.push_back(std::move(finding));
      continue;
    }
    same->cost += finding.cost;
    same->steps.insert(same->steps.end(), finding.steps.begin(), finding.steps.end());
    for (const char* key : {"step_count", "loop_steps"}) same->note(key, same->whole(key) + count);
  }
}

}  // namespace

void Diagnosis::merge(Diagnosis other) {
  const size_t earlier = findings.size();
  for (Finding& finding : other.findings) {
    const auto same = std::find_if(
        findings.begin(), findings.begin() + static_cast<ptrdiff_t>(earlier),
        [&](const Finding& known) {
          return std::tie(known.attempt, known.kind, known.step_name, known.scope, known.where) ==
                     std::tie(finding.attempt, finding.kind, finding.step_name, finding.scope,
                              finding.where) &&
                 known.text("cause") == finding.text("cause") &&
                 known.ranks.back() < finding.ranks.front();
        });
    if (same == findings.begin() + static_cast<ptrdiff_t>(earlier)) {
      findings.push_back(std::move(finding));
      continue;
    }
    std::vector<int64_t> ranks = std::move(same->ranks);
    ranks.insert(ranks.end(), finding.ranks.begin(), finding.ranks.end());
    if (finding.cost > same->cost) *same = std::move(finding);
    same->ranks = std::move(ranks);
  }
  for (WarmUp& warm_up : other.warm_ups) {
    const auto same = std::ranges::find(warm_ups, warm_up.step_name, &WarmUp::step_name);
    if (same == warm_ups.end()) {
      warm_ups.push_back(std::move(warm_up));
      continue;
    }
    warm_up.total_extra_ns = same->total_extra_ns += warm_up.total_extra_ns;
    if (warm_up.extra_ns > same->extra_ns) *same = std::move(warm_up);
  }
  other.paused_steps.resize(
      std::min(other.paused_steps.size(),
               limit::kMostRanges - std::min(paused_steps.size(), limit::kMostRanges)));
  std::ranges::move(other.paused_steps, std::back_inserter(paused_steps));
  steps = std::max(steps, other.steps);
  if (other.own_share > own_share) {
    own_share = other.own_share;
    own_cost_ns = other.own_cost_ns;
  }
}

void Diagnosis::drop_findings_of_own_pauses() {
  std::erase_if(findings, [&](const Finding& finding) {
    const auto was_paused = [&](const format::Range& range) {
      return range.high - range.low <= 2 &&
             std::ranges::any_of(paused_steps, [&](const read::StepKey& step) {
               return step.name == finding.step_name && range.low <= step.number + 1 &&
                      range.high >= step.number;
             });
    };
    return (finding.kind == Kind::straggler ||
            (finding.may_be_waiting && finding.kind == Kind::stall)) &&
           !finding.steps.empty() && std::ranges::all_of(finding.steps, was_paused);
  });
}

Diagnosis diagnose(const read::RankView& view, const read::Selection& selection,
                   const RankFacts& rank, const predict::WindowReplays& windows) {
  Diagnosis diagnosis;
  if (const double time = rank.other_steps_ns + time_of(rank.loops);
      time > 0 && view.processes().front()->text("imported").empty()) {
    const double cost = own_cost(view, rank);
    diagnosis.own_cost_ns = std::llround(cost);
    diagnosis.own_share = std::min(cost / time, 1.0);
  }
  const read::Step* hung = find_hang(view, rank, diagnosis.findings);
  find_nonfinite(view, rank, diagnosis.findings);

  std::deque<Loop> copies;
  for (const Loop& on_host : rank.loops) {
    const Loop& loop = on_host.wall();
    const size_t warm_up = warm_up_length(loop, selection);
    if (warm_up > 0) diagnosis.warm_ups.push_back(measure_warm_up(loop, warm_up));
    for (const format::Range& pause : loop.own_pauses)
      diagnosis.paused_steps.push_back(
          {std::string(loop.name), loop.steps[loop.row_at(pause.low)]->number});
    copies.push_back(loop.with_rows(ordinary_rows(loop, warm_up, hung)));
    diagnosis.steps = std::max(diagnosis.steps, copies.back().size());
  }
  double run_ns = rank.other_steps_ns + time_of(copies);
  bool is_main = true;
  const bool is_thinned = std::ranges::any_of(copies, &Loop::thinned);
  std::vector<DiagnosedLoop> diagnosed;
  for (size_t index = 0; index < copies.size(); ++index) {
    Loop& loop = copies[index];
    if (loop.size() == 0 || run_ns <= 0) continue;
    if (std::exchange(is_main, false)) {
      find_memory_growth(rank, loop, diagnosis.findings);
      find_growth_in_workers(rank, loop, diagnosis.findings);
    }
    const predict::WindowReplay* window = predict::window_of(windows, loop);
    if (window != nullptr) add_kernel_findings(*window, &loop, diagnosis.findings);
    if (is_thinned) diagnosed.emplace_back(loop, diagnosis.findings.size());
    const ProcessFacts& facts = rank.processes.at(loop.process);
    Ledger ledger(std::move(loop), facts, run_ns, diagnosis.findings);
    run_detectors(ledger, rank.loops[index]);
    if (ledger.loop.trains()) name_growing_state(*ledger.loop.process, diagnosis.findings);
    if (window == nullptr) find_device_wait(ledger);
    replay_without_each(ledger, rank, rank.loops[index], diagnosis.findings);
    if (is_thinned)
      diagnosed.back().finding_count = diagnosis.findings.size() - diagnosed.back().first_finding;
  }
  extend_to_thinned_steps(diagnosed, diagnosis.findings);
  for (const predict::WindowReplay& window : windows) {
    if (window.loop != nullptr) continue;
    add_kernel_findings(window, nullptr, diagnosis.findings);
    run_ns += window.wall();
  }
  find_frequent_evaluation(rank, run_ns, diagnosis.findings);
  if (!selection.picks_steps()) find_start_up(view, rank, diagnosis.findings);
  for (Finding& finding : diagnosis.findings) {
    finding.attempt = view.processes().front()->attempt;
    finding.rank = view.processes().front()->rank;
    finding.ranks = {finding.rank};
    finding.host = view.processes().front()->text("host");
    if (const std::string_view rule = view.processes().front()->text("step_rule");
        rule == "transformers" || rule == "lightning")
      finding.note("trainer", std::string(rule));
    if (finding.kind == Kind::start_up) continue;
    const auto cost = static_cast<double>(finding.cost);
    finding.share = cost / std::max(run_ns + (finding.kind == Kind::hang ? cost : 0), 1.0);
    if (finding.share > 0) finding.high = std::min(finding.high, std::max(1 / finding.share, 1.0));
  }
  std::erase_if(diagnosis.findings, comes_and_goes_by_itself);
  drop_rises_within_noise(diagnosis.findings);
  drop_stalls_within_noise(rank, diagnosis.findings);
  std::ranges::stable_sort(diagnosis.findings, std::greater(), &Finding::cost);
  return diagnosis;
}

}  // namespace stepscope::diagnose
