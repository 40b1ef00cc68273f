#include "predict/what_if.hpp"

#include <cmath>
#include <utility>

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "predict/window_replay.hpp"
#include "steptable/gather.hpp"
#include "steptable/rounds.hpp"
#include "steptable/warm_up.hpp"
#include "thresholds.hpp"

namespace stepscope::predict {
namespace {

using model::Leaning;
using Names = Scaling::Names;

// Of one rank's steps of one name.
struct Answer {
  double total = 0;
  double before = 0;
  int64_t rank = 0;
  std::string job;
  double waiting = 0;  // for other ranks, and the transfers
  std::vector<steptable::Round> rounds;
  bool waits_on_device = false;

  Estimate gain;
  Critical critical_before{};
  Critical critical{};
  bool touched = false;
  bool has_lags = false;
  bool is_unseen = false;
  bool by_kernels = false;
};

struct RankAnswers {
  std::map<std::optional<std::string>, Answer> by_name;
  Names found;
  Names known;
};

void ask_table(const steptable::RankFacts& rank, const Loop& loop, const Scaling& scaling,
               Answer& answer) {
  const std::vector<bool> rows = steptable::steady_rows(loop.wall(), {});
  const Loop kept = loop.wall().with_rows(rows);
  answer.total = steptable::sum(kept.totals());
  answer.before = answer.total / static_cast<double>(kept.size());
  answer.job = job_of(loop);
  if (!loop.collective_ends.empty()) answer.rounds = steady_rounds(loop, {});
  double length = 0;
  for (const steptable::Round& round : answer.rounds) {
    answer.waiting += round.wait;
    length += round.own + round.wait;
  }
  answer.waiting *= answer.before / std::max(length, 1.0);
  answer.waits_on_device = !loop.collectives_on_device.empty();

  const Mean before = replay_loop(rank, loop, rows, Leaning::likely, {});
  const auto gain_of = [&](const Mean& after) {
    return answer.before * (1 - after.wall / std::max(before.wall, 1.0));
  };
  const CellChange change = scaling.of_table(rank, false);
  const Mean after = replay_loop(rank, loop, rows, Leaning::likely, change);
  answer.gain = Estimate::exactly(gain_of(after));
  answer.critical_before = before.critical;
  answer.critical = after.critical;
  answer.has_lags = loop.by_wall != nullptr;
  answer.is_unseen = loop.has_unseen_device();
  if (answer.is_unseen) answer.gain.allow(0);
  for (const Leaning leaning : {Leaning::host, Leaning::device}) {
    if (!answer.has_lags) break;
    answer.gain.allow(gain_of(replay_loop(rank, loop, rows, leaning, change)));
    if (loop.process->number("world_size") > 1 && !loop.device_shares_cores())
      answer.gain.allow(
          gain_of(replay_loop(rank, loop, rows, leaning, scaling.of_table(rank, true))));
  }
}

// A window has a few steps, and may lack what is rare. So it only narrows what all steps have said.
void ask_kernels(const WindowReplay& window, const Scaling& scaling, bool alone, Answer& answer) {
  Estimate& gain = answer.gain;
  if (!alone && gain.high - gain.low < limit::kNarrowRange * answer.before) return;
  const model::Kernels::Change change = scaling.of_trace(window.kernels);
  const Estimate own = window.gain(change);
  const auto within = [&](double value) {
    return alone ? value : std::clamp(value, gain.low, gain.high);
  };
  gain = {within(own.likely), within(own.low), within(own.high)};
  answer.critical_before = window.outcome({}).critical;
  answer.critical = window.outcome(change).critical;
  answer.by_kernels = answer.has_lags = true;
  answer.is_unseen = false;
}

RankAnswers ask_rank(const read::Rank& processes, const Scaling& scaling, bool among_ranks) {
  const read::RankView view(processes, {});
  const steptable::RankFacts rank = steptable::gather(view, {}, among_ranks);
  const WindowReplays windows = replay_windows(view, rank, {});
  const Names asked = scaling.particular_names();
  RankAnswers answers;
  for (const Loop& loop : rank.loops) {
    answers.found.merge(scaling.found_in(loop));
    answers.known.merge(names_in(loop));
  }
  const bool table_has_all = answers.found == asked;
  for (const Loop& loop : rank.loops) {
    if (loop.thinned || answers.by_name.contains(base::valid_utf8(loop.name))) continue;
    Answer& answer = answers.by_name[base::valid_utf8(loop.name)];
    ask_table(rank, loop, scaling, answer);
    answer.touched = !scaling.found_in(loop).empty();
  }
  for (const WindowReplay& window : windows) {
    Names found = scaling.found_in(window.kernels);
    Answer& answer =
        answers.by_name[window.loop != nullptr ? std::optional(base::valid_utf8(window.loop->name))
                                               : std::nullopt];
    if (window.loop == nullptr) answer.total = window.wall();
    if (window.process.is_a_trace() && !answer.by_kernels) answer.before = window.wall();
    answer.touched = answer.touched || !found.empty();
    if (!answer.by_kernels && (found == asked || !table_has_all))
      ask_kernels(window, scaling,
                  !table_has_all || window.process.is_a_trace() || answer.is_unseen, answer);
    answers.found.merge(found);
    answers.known.merge(names_in(window.kernels));
  }
  for (auto& [name, answer] : answers.by_name) answer.rank = processes.front()->rank;

  return answers;
}

// Of one step name. A collective's shortest time among the ranks is its transfer.
struct Transfers {
  std::map<steptable::StepId, steptable::Round> shortest;

  void add(Answer& answer) {
    for (const steptable::Round& round : std::exchange(answer.rounds, {})) {
      steptable::Round& known = shortest.try_emplace(round.step, round).first->second;
      if (round.wait < known.wait) known = round;
    }
  }

  [[nodiscard]] double share() const {
    double transfers = 0;
    double all = 0;
    for (const auto& [step, round] : shortest) {
      transfers += round.wait;
      all += round.own + round.wait;
    }
    return transfers / std::max(all, 1.0);
  }
};

// Of one step name: what scaling some ranks gains, round by round. The ranks' means miss one that
// is late only now and then.
class Arrivals {
 public:
  void add(const Answer& answer, const Scaling& scaling) {
    if (scaling.ranks().empty()) return;
    const auto factor = scaling.ranks().find(name_of_rank(answer.rank));
    for (const steptable::Round& round : answer.rounds) {
      Waits& waits = rounds_[{answer.job, round.step}];
      waits.length = round.own + round.wait;
      if (factor != scaling.ranks().end()) {
        waits.scaled.emplace_back(round.wait, factor->second);
        continue;
      }
      waits.least = std::min<double>(waits.least, round.wait);
      waits.sum += round.wait;
      ++waits.count;
    }
  }

  // As a share of the time. A round ends when the rank that waits least arrives.
  [[nodiscard]] double gain() const {
    double gained = 0;
    double length = 0;
    for (const auto& [key, waits] : rounds_) {
      if (waits.scaled.empty() || waits.count == 0) continue;
      double before = waits.least;
      double after = waits.least;
      for (const auto& [wait, factor] : waits.scaled) {
        before = std::min(before, wait);
        after =
            std::min(after, wait + (1 - factor) * std::max(waits.sum / waits.count - wait, 0.0));
      }
      gained += after - before;
      length += waits.length;
    }
    return gained / std::max(length, 1.0);
  }

 private:
  struct Waits {
    double length = 0;
    double least = INFINITY;  // these three are of the ranks that stay as they are
    double sum = 0;
    double count = 0;
    std::vector<std::pair<double, double>> scaled;  // each one's wait and factor
  };
  std::map<std::pair<std::string, steptable::StepId>, Waits> rounds_;
};

void add_gain(Answer& answer, double more) {
  answer.gain = {answer.gain.likely + more, answer.gain.low + more, answer.gain.high + more};
}

// What a rank takes beyond a typical one that does the same job.
void scale_ranks(std::span<Answer> ranks, const Scaling& scaling, const Arrivals& arrivals) {
  if (scaling.ranks().empty()) return;
  const double least_wait = std::ranges::min(ranks, {}, &Answer::waiting).waiting;
  double by_means = INFINITY;
  for (Answer& rank : ranks) {
    double gain = 0;
    if (const auto factor = scaling.ranks().find(name_of_rank(rank.rank));
        factor != scaling.ranks().end()) {
      std::vector<double> waits;
      for (const Answer& other : ranks) {
        if (other.job == rank.job) waits.push_back(other.waiting);
      }
      std::ranges::sort(waits);
      gain = (1 - factor->second) * std::max(waits[waits.size() / 2] - rank.waiting, 0.0);
    }
    add_gain(rank, gain);
    by_means = std::min(by_means, gain + rank.waiting - least_wait);
  }
  // Stages of a pipeline wait for each other too, which their own rounds do not show.
  if (std::ranges::count(ranks, ranks[0].job, &Answer::job) < std::ssize(ranks)) return;
  const double by_rounds = arrivals.gain() * ranks[0].before;
  for (Answer& rank : ranks)
    add_gain(rank, std::abs(by_rounds) > std::abs(by_means) ? by_rounds - by_means : 0);
}

// A replay scales a collective's whole time. Where ranks take turns to be late, even the one that
// waits least has waited in it, and a faster network leaves that.
void spare_waiting(std::span<Answer> ranks, const Scaling& scaling, const Transfers& transfers) {
  if (scaling.communication() == 1 || transfers.shortest.empty()) return;
  const double cut = 1 - scaling.communication();
  for (Answer& rank : ranks) {
    if (rank.by_kernels || (rank.has_lags && !rank.waits_on_device)) continue;
    const double transfer = std::min(transfers.share() * rank.before, rank.waiting);
    if (!rank.waits_on_device) {
      add_gain(rank, cut * (transfer - rank.waiting));
    } else if (scaling.is_of_communication_alone()) {
      // The replay does not see one that lies inside a phase.
      rank.gain.allow(rank.gain.likely = cut * transfer);
    }
  }
}

// Ranks keep each other's pace. What one waits beyond the least is slack, which the change uses up.
void combine(std::span<const Answer> ranks, WhatIf& result) {
  const double least_wait = std::ranges::min(ranks, {}, &Answer::waiting).waiting;
  const Answer* slowest = nullptr;
  Estimate gain;
  for (const Answer& rank : ranks) {
    const double slack = rank.waiting - least_wait;
    const Estimate own{rank.gain.likely + slack, rank.gain.low + slack, rank.gain.high + slack};
    if (slowest == nullptr) gain = own;
    if (slowest == nullptr || own.likely < gain.likely) slowest = &rank;
    gain = {std::min(gain.likely, own.likely), std::min(gain.low, own.low),
            std::min(gain.high, own.high)};
    result.before += rank.before / static_cast<double>(ranks.size());
  }
  const auto after = [&](double less) { return std::max(result.before - less, 0.0); };
  result.after = {after(gain.likely), after(gain.high), after(gain.low)};
  result.has_lags = slowest->has_lags;
  result.by_kernels = slowest->by_kernels;
  if (slowest->is_unseen) return;
  result.bound_before = bound_of(slowest->critical_before);
  result.bound = bound_of(slowest->critical);
}

}  // namespace

WhatIf what_if(const read::Run& run, const read::Selection& selection,
               const Scaling::Factors& factors) {
  const Scaling scaling(factors);
  const std::vector<read::Rank> ranks = run.ranks({.ranks = selection.ranks});
  WhatIf result{.unknown = scaling.particular_names()};
  for (const auto& [name, factor] : scaling.ranks()) result.unknown.insert(name);
  for (const read::Rank& rank : ranks) {
    result.unknown.erase(name_of_rank(rank.front()->rank));
    if (ranks.size() > 1 || !scaling.ranks().empty())
      result.known.insert(name_of_rank(rank.front()->rank));
  }
  std::map<std::optional<std::string>, std::vector<Answer>> answers;
  std::map<std::optional<std::string>, Transfers> transfers;
  std::map<std::optional<std::string>, Arrivals> arrivals;

  base::parallel_in_order(
      ranks.size(), [&](size_t index) { return ask_rank(ranks[index], scaling, ranks.size() > 1); },
      [&](RankAnswers own) {
        for (const std::string& name : own.found) result.unknown.erase(name);
        result.known.merge(own.known);
        for (auto& [name, answer] : own.by_name) {
          arrivals[name].add(answer, scaling);
          transfers[name].add(answer);
          answers[name].push_back(std::move(answer));
        }
      });
  if (answers.empty()) throw base::ReadError("the run has no finished steps to replay");
  if (selection.step_name && !answers.contains(selection.step_name))
    throw base::ReadError("the run has no finished step called " + *selection.step_name);
  if (!result.unknown.empty()) return result;
  const auto weight = [](const auto& entry) {
    return std::pair(std::ranges::any_of(entry.second, &Answer::touched),
                     entry.second.front().total);
  };
  result.step_name = selection.step_name ? selection.step_name
                                         : std::ranges::max_element(answers, {}, weight)->first;
  std::vector<Answer>& chosen = answers.at(result.step_name);
  spare_waiting(chosen, scaling, transfers[result.step_name]);
  scale_ranks(chosen, scaling, arrivals[result.step_name]);
  combine(chosen, result);
  result.can_trace = ranks.front().front()->text(format::kJaxPlatformProperty) != "cpu";
  return result;
}

}  // namespace stepscope::predict
