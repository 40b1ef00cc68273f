// A lasting shift or drift, in one scope or in all.
#include <cmath>
#include <numeric>

#include "diagnose/blame.hpp"
#include "diagnose/detectors.hpp"
#include "diagnose/levels.hpp"

namespace stepscope::diagnose {
namespace {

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
std::optional<Explanation> explain(const Ledger& ledger, const Level& level,
                                   std::span<const float> times) {
  if (ledger.loop.metrics.empty()) return std::nullopt;
  Times capped = copy_of(times);
  for (float& time : capped) time = std::min(time, static_cast<float>(level.base + 2 * level.rise));
  std::optional<Explanation> best;
  for (const auto& [name, values] : ledger.loop.metrics) {
    const Level::Sides sides = level.sides(values);
    const double growth = sides.inside / sides.outside - 1;
    if (name.find("loss") != std::string_view::npos || !(sides.outside > 0) ||
        !(growth > limit::kMetricGrowth * level.mean_rise() / ledger.typical)) {
      continue;
    }
    // One that merely counts up, like the epoch, moves with any slowdown that comes late.
    const auto own = fit_level_of_metric(copy_of(values));
    const bool alike = own && own->drifts == level.drifts &&
                       std::max(own->first, level.first) - std::min(own->first, level.first) <=
                           (level.drifts ? level.size() / limit::kDriftStartSlack
                                         : 2 + level.size() / limit::kShiftStartSlack);
    const double fit = correlation(values, capped);
    if (alike && fit > (best ? best->fit : limit::kMetricFit)) best = {name, sides, fit};
  }
  return best;
}

// Memory that the allocator gives back after each step must be mapped again in the next.
bool blame_page_faults(const Ledger& ledger, const Level& level, Finding& finding) {
  const auto [inside, outside] = level.sides(ledger.per_step("minor_faults"));
  const bool rose = inside > limit::kFaultGrowth * outside &&
                    (inside - outside) * limit::kLongestMinorFault > level.rise;
  if (!rose) return false;
  finding.note("page_faults", inside);
  finding.note("page_faults_before", outside);
  return true;
}

Finding& report(Ledger& ledger, const Level& level, std::optional<size_t> column,
                const Claim& claim, const std::optional<Explanation>& explanation) {
  const Loop& loop = ledger.loop;
  Finding& finding = ledger.report(Kind::slowdown, claim, column);
  finding.note("pattern", level.drifts ? "drift" : level.end == loop.size() ? "shift" : "episode");
  finding.note("from_step", loop.steps[level.first]->number);
  finding.note("last_step", loop.steps[level.end - 1]->number);
  if (level.first == 0 && !level.drifts)
    finding.note("recovery_step", loop.steps[level.end]->number);
  const bool on_device = column && loop.columns[*column].role == Role::device;
  const auto [after, before] = column && loop.is_by_wall() && !on_device
                                   ? level.sides(loop.columns[*column].own())
                                   : Level::Sides{level.base + level.rise, level.base};
  finding.note_whole("before_ns", before);
  finding.note_whole("after_ns", after);
  if (column && !on_device)
    Blame(loop, *column, before, ledger.mask(claim)).place(finding, claim.rows);
  if (explanation) {
    finding.note("metric", std::string(explanation->metric));
    finding.note("metric_before", explanation->values.outside);
    finding.note("metric_after", explanation->values.inside);
  }
  finding.explained = explanation || on_device || blame_page_faults(ledger, level, finding) ||
                      !finding.where.empty() || !finding.scope.empty();
  return finding;
}

Times code_time(const Ledger& ledger) {
  Times all(ledger.loop.size());
  for (const Column& column : ledger.loop.columns) {
    if (is_code(column)) add_to(all, column.ns);
  }
  return all;
}

// As when a cache fills.
bool is_long_warm_up(const Ledger& ledger, const Level& level) {
  return !level.drifts && level.is_early() && level.end <= ledger.loop.size() / 2;
}

bool counts(const Ledger& ledger, const Level& level) {
  return !is_long_warm_up(ledger, level) &&
         ledger.matters(level.mean_rise() * static_cast<double>(level.size()));
}

// Time that only moves, between the host and the device or from one wait to another, is not lost.
bool shows_in(const Level& level, std::span<const float> times, double part) {
  const auto [inside, outside] = level.sides(times);
  return inside - outside >= part * level.mean_rise();
}

void take_in_parts(Ledger& ledger, const Claim& claim, std::span<const double> rises, double all) {
  for (size_t column = 0; column < rises.size(); ++column) {
    if (rises[column] <= 0) continue;
    Claim part = claim;
    for (float& time : part.ns) time *= static_cast<float>(rises[column] / all);
    ledger.take(column, part);
  }
}

template <class Belongs>
std::vector<double> rises_of(const Ledger& ledger, const Level& level, Belongs belongs) {
  std::vector<double> rises;
  for (const Column& column : ledger.loop.columns) {
    const auto [inside, outside] = belongs(column) ? level.sides(column.ns) : Level::Sides{0, 0};
    rises.push_back(std::max(inside - outside, 0.0));
  }
  return rises;
}

void find_on_device(Ledger& ledger) {
  const Times times = ledger.loop.device_time();
  const auto level = fit_level(times);
  if (!level || !counts(ledger, *level) || !level->stands_out(limit::kDeviationsWithCause) ||
      !shows_in(*level, ledger.loop.totals(), limit::kDevicePart))
    return;
  const auto explanation = explain(ledger, *level, times);
  // The host's cores change speed, and recover. A device of its own does neither.
  const bool shared = ledger.loop.device_shares_cores();
  const bool real =
      level->stands_out(limit::kDeviations) && (!shared || level->end == times.size()) &&
      level->rise > level->base * (shared ? limit::kMarginOfSharedDevice : limit::kMarginIfSteady);
  const std::vector<double> rises =
      rises_of(ledger, *level, [](const Column& column) { return column.role == Role::device; });
  const double all = std::accumulate(rises.begin(), rises.end(), 0.0);
  if (all <= 0 || !(real || explanation)) return;
  const auto largest = std::ranges::max_element(rises);
  Finding& finding = report(ledger, *level, static_cast<size_t>(largest - rises.begin()),
                            level->claim(), explanation);
  if (*largest < limit::kOneScopePart * all) finding.scope.clear();
  take_in_parts(ledger, level->claim(), rises, all);
  ledger.measure_columns();
}

// One cause may slow several scopes, as a larger batch does.
void find_in_whole_step(Ledger& ledger) {
  const Times times = code_time(ledger);
  const auto level = fit_level(times);
  if (!level || !counts(ledger, *level)) return;
  if (ledger.loop.is_by_wall() && !shows_in(*level, ledger.loop.totals(), 0.5)) return;
  const std::vector<double> rises = rises_of(ledger, *level, is_code);
  const double all = std::accumulate(rises.begin(), rises.end(), 0.0);
  const auto largest = std::ranges::max_element(rises);
  const auto explanation = explain(ledger, *level, times);
  if (all <= 0 || *largest > limit::kOneScopePart * all) return;
  const bool explained = explanation && level->stands_out(limit::kDeviationsWithCause);
  if (!explained && !is_real(ledger, *level, std::nullopt)) return;
  // A slow core on top of one scope's slowdown does not make them all alike.
  const double its_base =
      level->sides(ledger.loop.columns[static_cast<size_t>(largest - rises.begin())].ns).outside;
  const double others_growth = (all - *largest) / std::max(level->base - its_base, 1.0);
  if (!explanation && *largest > all / 2 && *largest > 2 * others_growth * its_base) return;
  // Without a metric to say so, what passes and touches every scope is the machine's doing.
  if (!explanation && level->end < times.size()) return;
  const Claim claim = level->claim();
  if (!explanation && limit::kSlowedPerWaited * ledger.charged_to(Kind::contention) > sum(claim.ns))
    return;
  report(ledger, *level, std::nullopt, claim, explanation);
  take_in_parts(ledger, claim, rises, all);
}

Times without(std::span<const float> cells, std::span<const float> others, double factor,
              double usual) {
  Times own(cells.size());
  for (size_t row = 0; row < own.size(); ++row)
    own[row] = static_cast<float>(cells[row] - factor * (others[row] - usual));
  return own;
}

// How much a column stretches with the others. Not all code minds a slow core equally, so this is
// the factor that leaves the cleanest level.
double coupling(std::span<const float> all_cells, std::span<const float> all_others, double usual) {
  Times cells;
  Times others;
  Times ratios;
  for (size_t row = 0; row < all_cells.size();
       row += all_cells.size() / limit::kCouplingSample + 1) {
    cells.push_back(all_cells[row]);
    others.push_back(all_others[row]);
    ratios.push_back(cells.back() / std::max(others.back(), 1.0F));
  }
  const double ratio = quantile(ratios, limit::kCouplingQuantile);
  double best = ratio;
  double least_error = INFINITY;
  for (const double factor : limit::kCouplings) {
    const auto level = fit_level(without(cells, others, factor * ratio, usual));
    if (!level || level->error >= least_error) continue;
    least_error = level->error;
    best = factor * ratio;
  }
  return best;
}

// A core that changes speed stretches all scopes, which can hide a rise in one. So this sets the
// column against the step's other large ones.
std::optional<Level> fit_beside_others(const Ledger& ledger, size_t column) {
  const Cells& cells = ledger.loop.columns[column].ns;
  Times others(cells.size());
  for (size_t other = 0; other < ledger.usual.size(); ++other) {
    const Column& its = ledger.loop.columns[other];
    if (other == column || its.role > Role::scope || !ledger.is_large(other)) continue;
    add_to(others, its.ns);
  }
  const double usual = median(others);
  if (usual < limit::kLeastPaceSetters * ledger.typical || ledger.has_device()) return std::nullopt;
  const auto level = fit_level(without(cells, others, coupling(cells, others, usual), usual));
  if (!level || !counts(ledger, *level) || !level->stands_out(limit::kDeviations))
    return std::nullopt;
  if (cells.size() - level->size() < std::clamp(cells.size() / limit::kBaselinePart,
                                                limit::kShortestBaseline, limit::kLongestBaseline))
    return std::nullopt;
  const auto [inside, outside] = level->sides(cells);
  const auto [others_inside, others_outside] = level->sides(others);
  double speed_change = std::abs(std::log(others_inside / others_outside));
  if (!ledger.core_speed.empty()) {
    const auto [core_inside, core_outside] = level->sides(ledger.core_speed);
    speed_change = std::max(speed_change, std::log(core_inside / core_outside));
  }
  const double margin =
      (level->end == cells.size() ? limit::kMarginOfShift : limit::kMarginOfScope) +
      limit::kMarginPerSpeedChange * speed_change;
  // Whatever the coupling, a rise that the others have too is the core's.
  const double beyond_others = inside - outside * std::max(others_inside / others_outside, 1.0);
  const bool real = inside - outside > limit::kOwnRise * level->rise &&
                    beyond_others > limit::kOwnRise * level->mean_rise() &&
                    level->rise > margin * level->base &&
                    level->mean_rise() > limit::kLeastRise * ledger.typical;
  return real ? level : std::nullopt;
}

// What is left of it must not pass for a second one, or for stalls.
void take_whole(Ledger& ledger, size_t column, const Level& level) {
  Claim whole = level.claim();
  for (size_t index = 0; index < whole.rows.size(); ++index) {
    const double above = ledger.loop.columns[column].ns[whole.rows[index]] - level.base;
    if (above < limit::kStallInLevel * whole.ns[index]) whole.ns[index] = static_cast<float>(above);
  }
  ledger.take(column, whole);
}

// A shared core, or the allocator's luck, can stretch one large scope for a while and let go again.
bool passes_like_a_slow_core(const Ledger& ledger, const Level& level, size_t column) {
  const bool sleeps =
      !ledger.blocked.empty() && shows_in(level, ledger.blocked, limit::kAsleepPart);
  return level.end < ledger.loop.size() && 2 * level.size() <= ledger.loop.size() &&
         ledger.is_large(column) && !sleeps && level.rise < limit::kPassingRise * level.base;
}

void find_in_column(Ledger& ledger, size_t column) {
  const Cells& cells = ledger.loop.columns[column].ns;
  for (size_t round = 0; round < limit::kMostLevels; ++round) {
    const auto beside =
        round == 0 && ledger.is_large(column) ? fit_beside_others(ledger, column) : std::nullopt;
    const auto level = beside ? beside : fit_level(cells);
    if (level && is_long_warm_up(ledger, *level) && is_real(ledger, *level, column)) {
      take_whole(ledger, column, *level);
      continue;
    }
    if (!level || !counts(ledger, *level)) return;
    // Its time follows the other ranks' and the network's, whose noise this rank cannot see.
    const bool meets = ledger.loop.columns[column].role == Role::collective;
    if (meets && level->rise < limit::kLargeColumn * ledger.typical) return;
    const auto explanation = explain(ledger, *level, cells);
    const bool explained = explanation && level->stands_out(limit::kDeviationsWithCause);
    if (!explained && (passes_like_a_slow_core(ledger, *level, column) ||
                       (!beside && !is_real(ledger, *level, column))))
      return;
    const Claim claim = level->claim();
    if (ledger.has_device() && !(shows_in(*level, ledger.loop.totals(), 0.5) &&
                                 shows_in(*level, ledger.loop.columns[column].own(), 0.5)))
      return;
    Finding& finding = report(ledger, *level, column, claim, explanation);
    if (meets) finding.note("category", "collective");
    take_whole(ledger, column, *level);
  }
}

}  // namespace

void find_slowdowns(Ledger& ledger) {
  if (ledger.loop.is_by_wall()) find_on_device(ledger);
  find_in_whole_step(ledger);
  for (size_t column = 0; column < ledger.loop.columns.size(); ++column) {
    const Column& cells = ledger.loop.columns[column];
    if (is_code(cells) && ledger.matters(sum(cells.ns))) find_in_column(ledger, column);
  }
  ledger.measure_columns();
}

}  // namespace stepscope::diagnose
