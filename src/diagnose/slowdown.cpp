// A lasting shift or drift, in one scope or in all.
#include <cmath>

#include "diagnose/detectors.hpp"
#include "diagnose/levels.hpp"
#include "diagnose/places.hpp"
#include "diagnose/wording.hpp"

namespace stepscope::diagnose {
namespace {

constexpr size_t kMostPerColumn = 3;

bool is_code(const Column& column) {
  return column.role <= Role::scope || column.role == Role::collective;
}

struct Explanation {
  std::string_view metric;
  Level::Sides values;
  double fit = 0;
};

// A metric may be recorded in only some steps, and holds until the next.
std::optional<Level> fit_level_of_metric(Times values) {
  const auto first = std::ranges::find_if(values, [](float value) { return !std::isnan(value); });
  float last = first != values.end() ? *first : 0;
  for (float& value : values) value = last = std::isnan(value) ? last : value;
  return fit_level(values);
}

// A metric that moves with the time, step by step, and by a factor that could account for it.
std::optional<Explanation> explain(const Ledger& ledger, const Level& level, const Times& times) {
  Times capped = times;
  for (float& time : capped) time = std::min(time, static_cast<float>(level.base + 2 * level.rise));
  std::optional<Explanation> best;
  for (const auto& [name, values] : ledger.loop.metrics) {
    const Level::Sides sides = level.sides(values);
    const double growth = sides.inside / sides.outside - 1;
    if (name.find("loss") != std::string_view::npos || !(sides.outside > 0) ||
        !(growth > 0.4 * level.mean_rise() / ledger.typical)) {
      continue;
    }
    // One that merely counts up, like the epoch, moves with any slowdown that comes late.
    const auto own = fit_level_of_metric(values);
    const bool alike = own && own->drifts == level.drifts &&
                       std::max(own->first, level.first) - std::min(own->first, level.first) <=
                           (level.drifts ? level.size() / 4 : 2 + level.size() / 20);
    const double fit = correlation(values, capped);
    if (alike && fit > (best ? best->fit : 0.5)) best = {name, sides, fit};
  }
  return best;
}

void report(Ledger& ledger, const Level& level, std::optional<size_t> column, const Claim& claim,
            const std::optional<Explanation>& explanation) {
  const Loop& loop = ledger.loop;
  Finding& finding = ledger.report("slowdown", claim, column);
  const std::string first = std::to_string(loop.steps[level.first]->number);
  const std::string subject =
      column ? "Time " + ledger.say_where(*column) : "In all scopes alike, a step's time";
  finding.summary =
      subject + (level.drifts ? " drifts" : " rose") + " from " + say::time(level.base) + " to " +
      say::time(level.base + level.rise) +
      (level.end == loop.size()
           ? ", from step " + first + " on."
           : ", in steps " + first + "-" + std::to_string(loop.steps[level.end - 1]->number) + ".");
  finding.evidence.insert(finding.evidence.end(),
                          {{"pattern", level.drifts               ? "drift"
                                       : level.end == loop.size() ? "shift"
                                                                  : "episode"},
                           {"from_step", loop.steps[level.first]->number},
                           {"before_ns", int64_t{std::llround(level.base)}},
                           {"after_ns", int64_t{std::llround(level.base + level.rise)}}});
  if (column) Blame(loop, *column, level.base, ledger.mask(claim)).place(finding, claim.rows);
  if (explanation) {
    const std::string metric(explanation->metric);
    finding.summary += " It follows " + metric + ", which went from " +
                       say::number(explanation->values.outside) + " to " +
                       say::number(explanation->values.inside) + ".";
    finding.advice = "If steps are meant to grow, record " + metric +
                     " with work(), and they are compared for their size. If not, cap it.";
    finding.evidence.emplace_back("metric", metric);
  } else if (blame_device(ledger, claim, finding)) {
    return;
  } else if (finding.where.empty() && finding.scope.empty()) {
    finding.explained = false;
    finding.summary += " It is unexplained.";
    finding.advice =
        column ? ledger.say_how_to_explain()
               : "Record the size of a step with work() or metric(), to see whether steps grew.";
  } else {
    finding.advice = level.drifts ? "Look there for something that grows with each step, such as a "
                                    "list that is searched or copied."
                                  : "Find what changes there at step " + first +
                                        ": `stepscope why` sets a step beside a typical one.";
  }
}

Times code_time(const Ledger& ledger) {
  Times all(ledger.loop.size());
  for (const Column& column : ledger.loop.columns) {
    for (size_t row = 0; is_code(column) && row < all.size(); ++row) all[row] += column.ns[row];
  }
  return all;
}

// A slow start is a long warm-up.
bool counts(const Ledger& ledger, const Level& level) {
  return (level.first > 0 || level.drifts) &&
         ledger.matters(level.mean_rise() * static_cast<double>(level.size()));
}

// One cause may slow several scopes, as a larger batch does.
void find_in_whole_step(Ledger& ledger) {
  const Times times = code_time(ledger);
  const auto level = fit_level(times);
  if (!level || !counts(ledger, *level)) return;
  std::vector<double> rises(ledger.loop.columns.size());
  double all = 0;
  for (size_t column = 0; column < rises.size(); ++column) {
    if (!is_code(ledger.loop.columns[column])) continue;
    const auto [inside, outside] = level->sides(ledger.loop.columns[column].ns);
    all += rises[column] = std::max(inside - outside, 0.0);
  }
  const auto largest = std::ranges::max_element(rises);
  const auto explanation = explain(ledger, *level, times);
  if (all <= 0 || *largest > 0.8 * all) return;
  if (!(explanation && level->rise > 3 * level->noise) && !is_real(ledger, *level, std::nullopt))
    return;
  // Without a metric to say so, what passes and touches every scope is the machine's doing.
  if (!explanation && level->end < times.size()) return;
  const Claim claim = level->claim();
  report(ledger, *level, std::nullopt, claim, explanation);
  for (size_t column = 0; column < rises.size(); ++column) {
    Claim part = claim;
    for (float& time : part.ns) time *= static_cast<float>(rises[column] / all);
    ledger.take(column, part);
  }
}

void find_in_column(Ledger& ledger, size_t column) {
  const Times& cells = ledger.loop.columns[column].ns;
  for (size_t round = 0; round < kMostPerColumn; ++round) {
    const auto level = fit_level(cells);
    if (!level || !counts(ledger, *level)) return;
    const auto explanation = explain(ledger, *level, cells);
    if (!(explanation && level->rise > 3 * level->noise) && !is_real(ledger, *level, column))
      return;
    const Claim claim = level->claim();
    if (ledger.has_device()) {  // where the host waits for it says nothing
      const auto [inside, outside] = level->sides(ledger.loop.totals());
      if (inside - outside < level->mean_rise() / 2) return;
    }
    report(ledger, *level, column, claim, explanation);
    // What is left of it must not pass for a second one.
    Claim whole;
    for (size_t index = 0; index < claim.rows.size(); ++index) {
      const double above = cells[claim.rows[index]] - level->base;
      whole.add(claim.rows[index], above < 2.5 * claim.ns[index] ? above : claim.ns[index]);
    }
    ledger.take(column, whole);
  }
}

}  // namespace

void find_slowdowns(Ledger& ledger) {
  find_in_whole_step(ledger);
  for (size_t column = 0; column < ledger.loop.columns.size(); ++column) {
    const Column& cells = ledger.loop.columns[column];
    if (is_code(cells) && ledger.matters(sum(cells.ns))) find_in_column(ledger, column);
  }
  ledger.measure_columns();
}

}  // namespace stepscope::diagnose
