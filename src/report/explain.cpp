#include "report/explain.hpp"

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "steptable/gather.hpp"
#include "wording/wording.hpp"

namespace stepscope::report {
namespace {

using diagnose::Diagnosis;
using diagnose::Finding;
using diagnose::Why;
using steptable::Loop;
using steptable::Times;
using steptable::WarmUp;

constexpr size_t kMostNamesListed = 4;
constexpr int64_t kNeighbours = 32;  // steps on each side, which show what is usual for a rank

// Of a longer run, only so many steps on each side are read.
constexpr uint64_t kMostSteps = 50'000;
constexpr int64_t kSurroundings = 2000;

read::NumberSet around(int64_t number, int64_t steps) {
  return read::NumberSet({{std::max(number, format::kLowest + steps) - steps,
                           std::min(number, format::kHighest - steps) + steps}});
}

bool is_long(const read::Rank& rank) {
  uint64_t steps = 0;
  for (const read::Process* process : rank) {
    for (const read::ChunkRef& chunk : process->capture.chunks()) steps += chunk.header.step_count;
  }
  return steps > kMostSteps;
}

// A number comes twice where a program counts again from 0. The slower step is the one asked about.
std::optional<size_t> find_row(const Loop& loop, const Times& totals, int64_t number) {
  std::optional<size_t> found;
  for (size_t row = 0; row < loop.size(); ++row) {
    if (loop.steps[row]->number == number && (!found || totals[row] > totals[*found])) found = row;
  }
  return found;
}

// What there is instead of the step that was asked for.
struct Others {
  std::map<std::string, format::Range> finished;
  bool is_unfinished = false;

  Others(const read::RankView& view, const std::optional<std::string>& name, int64_t number) {
    std::vector<format::Range> ranges(view.step_names().size());
    for (const read::Step& step : view.steps()) {
      if (step.finished) {
        ranges[step.name].include(step.number);
      } else if (step.number == number && (!name || *name == view.step_names()[step.name])) {
        is_unfinished = true;
      }
    }
    for (size_t index = 0; index < ranges.size(); ++index) {
      if (ranges[index].empty()) continue;
      format::Range& all = finished[std::string(view.step_names()[index])];
      all.include(ranges[index].low);
      all.include(ranges[index].high);
    }
  }

  [[nodiscard]] std::string say(const std::string& asked) const {
    if (is_unfinished) return "step " + asked + " did not finish; the report says where it stopped";
    std::string text = "there is no step " + asked + "; the run has ";
    size_t listed = 0;
    for (const auto& [name, range] : finished) {
      if (listed++ == kMostNamesListed) return text + ", ...";
      text += (listed > 1 ? ", " : "") + name + ":" + std::to_string(range.low) + "-" +
              std::to_string(range.high);
    }
    return finished.empty() ? text + "no finished steps" : text;
  }
};

void add_findings(const Diagnosis& diagnosis, Why& why) {
  for (const Finding& finding : diagnosis.findings) {
    if (finding.lists(why.step_name, why.step)) why.findings.push_back(finding);
  }
  for (const WarmUp& warm_up : diagnosis.warm_ups) {
    if (warm_up.step_name == why.step_name && warm_up.steps.contains(why.step)) why.warm_up = true;
  }
}

// How far one rank's step is above its usual in its own work, by the step's name.
std::map<std::string, double> extras_of(const read::Rank& rank,
                                        const std::optional<std::string>& name, int64_t number) {
  const read::RankView view(rank, {.steps = around(number, kNeighbours), .step_name = name},
                            read::RankView::Pages::release);
  std::map<std::string, double> extras;
  for (const Loop& on_host : steptable::gather(view, name, false).loops) {
    const Loop& loop = on_host.wall();
    const auto row = find_row(loop, loop.totals(), number);
    if (!row) continue;
    double extra = 0;
    for (const steptable::Column& column : loop.columns) {
      if (column.role < steptable::Role::collective || column.role == steptable::Role::device)
        extra += column.ns[*row] - steptable::median(column.ns);
    }
    extras.try_emplace(std::string(loop.name), extra);
  }
  return extras;
}

// By the step's name, the index of the rank with the most extra time.
std::map<std::string, size_t> pick_ranks(std::span<const read::Rank> ranks,
                                         const std::optional<std::string>& name, int64_t number) {
  std::map<std::string, size_t> picked;
  std::map<std::string, double> most;
  size_t index = 0;
  base::parallel_in_order(
      ranks.size() > 1 ? ranks.size() : 0,
      [&](size_t rank) { return extras_of(ranks[rank], name, number); },
      [&](const std::map<std::string, double>& extras) {
        for (const auto& [its_name, extra] : extras) {
          if (picked.contains(its_name) && extra < most[its_name]) continue;
          picked[its_name] = index;
          most[its_name] = extra;
        }
        ++index;
      });
  return picked;
}

Why explain_in(const read::Rank& rank, const std::optional<std::string>& name, int64_t number) {
  const read::Selection selection{.steps = is_long(rank) ? around(number, kSurroundings)
                                                         : read::NumberSet()};
  const read::RankView view(rank, selection);
  const steptable::RankFacts all = steptable::gather(view, std::nullopt, false);
  const auto describe = [&](const steptable::RankFacts& table) -> std::optional<Why> {
    for (const Loop& loop : table.loops) {
      if (name && base::valid_utf8(loop.name) != *name) continue;
      if (const auto row = find_row(loop, loop.wall().totals(), number))
        return diagnose::describe_row(table, loop, *row);
    }
    return std::nullopt;
  };
  std::optional<Why> why = describe(all);
  if (!why && name) why = describe(steptable::gather(view, name, false));  // one of very many names
  if (!why)
    throw base::ReadError(Others(read::RankView(rank, {}), name, number)
                              .say((name ? *name + ":" : "") + std::to_string(number)));
  add_findings(
      diagnose::diagnose(view, selection, all, predict::replay_windows(view, all, selection)),
      *why);
  wording::word(why->findings);
  return std::move(*why);
}

}  // namespace

Why explain_step(const read::Run& run, const read::NumberSet& ranks,
                 const std::optional<std::string>& name, int64_t number) {
  const std::vector<read::Rank> chosen = run.ranks({.ranks = ranks});
  if (chosen.empty()) throw base::ReadError("the run has none of those ranks");
  const std::map<std::string, size_t> picked = pick_ranks(chosen, name, number);
  const size_t first = picked.empty() ? 0 : picked.begin()->second;
  Why why = explain_in(chosen[first], name, number);
  // Only a whole rank tells which of the names has the most time.
  const auto best = picked.find(why.step_name);
  if (best == picked.end() || best->second == first) return why;
  return explain_in(chosen[best->second], base::valid_utf8(why.step_name), number);
}

}  // namespace stepscope::report
