#include "diagnose/ledger.hpp"

#include <cmath>
#include <utility>

namespace stepscope::diagnose {
namespace {

std::vector<format::Range> steps_of(const Loop& loop, std::span<const size_t> rows) {
  std::vector<format::Range> ranges;
  const bool has_gaps =
      rows.size() * 2 > loop.size() || !loop.process->text("scopes_every").empty();
  for (size_t index = 0; index < rows.size() && ranges.size() < limit::kMostRanges; ++index) {
    const int64_t number = loop.steps[rows[index]]->number;
    const bool follows =
        index > 0 && rows[index] == rows[index - 1] + 1 && number > ranges.back().high;
    list_step(ranges, number, follows && (number - 1 == ranges.back().high || has_gaps));
  }
  return ranges;
}

}  // namespace

void note_place(Finding& finding, const Loop& loop, size_t column) {
  if (const Column& own = loop.columns[column]; own.role == Role::device) {
    if (own.parent != Loop::kUntracked) finding.scope = loop.columns[own.parent].path;
    finding.note("place", "device");
    return;
  }
  if (loop.columns[column].is_scope()) finding.scope = loop.columns[column].path;
  finding.note("place", loop.columns[column].is_scope() ? "scope"
                        : column == Loop::kGap          ? "gap"
                        : loop.thinned                  ? "thinned"
                                                        : "untracked");
}

Claim Claim::without_small() const {
  const double least = limit::kSmallClaim * weighted_median(ns);
  Claim large;
  for (size_t index = 0; index < rows.size(); ++index) {
    if (ns[index] >= least) large.add(rows[index], ns[index]);
  }
  return large;
}

Ledger::Ledger(Loop copy, const ProcessFacts& facts, double run_ns, Findings& findings)
    : loop(std::move(copy)),
      facts(facts),
      run_ns(run_ns),
      findings_(findings),
      spans_(loop.is_by_wall() ? loop.host_spans : loop.totals()) {
  for (size_t row = 0; row < loop.size(); ++row) {
    longest_ = std::max({longest_, loop.steps[row]->duration(), static_cast<int64_t>(spans_[row])});
  }
  measure_columns();
  read_counters();
}

std::pair<size_t, size_t> Ledger::rows_between(int64_t from, int64_t until) const {
  const size_t first = loop.row_at(from);
  const auto after = std::ranges::lower_bound(loop.steps, until, {}, &read::Step::start);
  return {first, std::max(first, static_cast<size_t>(after - loop.steps.begin()))};
}

void Ledger::measure_columns() {
  for (auto* figures : {&usual, &usual_own, &calm}) figures->resize(loop.columns.size());
  measured_.resize(loop.columns.size(), SIZE_MAX);
  typical = 0;
  for (size_t index = 0; index < loop.columns.size(); ++index) {
    const Column& column = loop.columns[index];
    if (std::exchange(measured_[index], column.ns.edits()) != column.ns.edits()) {
      const bool counts = column.role != Role::idle;
      usual[index] = counts ? median(column.ns) : 0;
      calm[index] = counts ? quantile(column.ns, limit::kCalmQuantile) : INFINITY;
      usual_own[index] = loop.is_by_wall() ? median(column.own()) : usual[index];
    }
    typical += usual[index];
  }
  cells_.clear();
  large_cells_.clear();
  for (size_t column = 0; column < calm.size(); ++column) {
    cells_.push_back({loop.columns[column].ns, column, static_cast<float>(calm[column]),
                      loop.columns[column].is_pause(), loop.columns[column].role == Role::device});
    if (is_large(column)) large_cells_.push_back(cells_.back());
  }
}

void Ledger::read_counters() {
  std::map<int64_t, double> waits;
  for (const auto& [time, value] : facts.counter("run_queue_ns"))
    waits.emplace_hint(waits.end(), time, value);
  if (!facts.counter("thread_cpu_ns").empty()) blocked.resize(loop.size());
  for_each_reading("thread_cpu_ns", [&](int64_t from, int64_t until, double running) {
    const auto wait = waits.find(until);
    const auto length = static_cast<double>(until - from);
    const double share = 1 - (running + (wait != waits.end() ? wait->second : 0)) / length;
    for_each_row(from, until, [&](size_t row, double part) {
      blocked[row] += static_cast<float>(std::max(share, 0.0) * part * spans_[row]);
    });
  });

  delegated.resize(blocked.size());
  for (const Column& column : loop.columns) {
    for (size_t row = 0; column.role == Role::data && row < delegated.size(); ++row)
      delegated[row] += column.ns[row];
  }
  if (!blocked.empty() && !facts.counter("cpu_ns").empty()) {
    const Times all = per_step("cpu_ns");
    const Times own = per_step("thread_cpu_ns");
    for (size_t row = 0; row < delegated.size(); ++row) delegated[row] += all[row] - own[row];
  }

  Times references;
  for (const Point& point : facts.counter("reference_work_ns")) {
    references.push_back(static_cast<float>(point.value));
  }
  const double least = least_reference = quantile(references, limit::kFastestQuantile);
  if (least <= 0) return;
  core_speed.assign(loop.size(), static_cast<float>(median(references) / least));
  for_each_reading("reference_work_ns", [&](int64_t from, int64_t until, double time) {
    for_each_row(from, until, [&](size_t row, double /*part*/) {
      core_speed[row] = static_cast<float>(std::min(time / least, limit::kSlowestCore));
    });
  });
}

Times Ledger::per_step(std::string_view counter) const {
  Times amounts(loop.size());
  for_each_reading(counter, [&](int64_t from, int64_t until, double amount) {
    for_each_row(from, until, [&](size_t row, double part) {
      amounts[row] +=
          static_cast<float>(amount * part * spans_[row] / static_cast<double>(until - from));
    });
  });
  return amounts;
}

// The least of the steps on each side, and the higher of the two, follows shifts and drifts.
float Ledger::Source::excess(size_t row, Reach reach) const {
  if (is_spared(reach)) return 0;
  if (ns[row] <= calm || !reach.only_sudden) return std::max(ns[row] - calm, 0.0F);
  const size_t first = row - std::min(row, limit::kSuddenSide);
  const size_t last = std::min(row + limit::kSuddenSide, ns.size() - 1);
  float before = row - first == limit::kSuddenSide ? ns[row] : calm;
  float after = last - row == limit::kSuddenSide ? ns[row] : calm;
  for (size_t other = first; other < row; ++other) before = std::min(before, ns[other]);
  for (size_t other = last; other > row; --other) after = std::min(after, ns[other]);
  return ns[row] - std::max({calm, before, after});
}

// As `excess` for each row, in loops that the compiler can vectorise.
void Ledger::Source::add_excesses(size_t first, std::span<float> sums, Reach reach) const {
  if (is_spared(reach)) return;
  const float* const cells = ns.data() + first;
  const float least = calm;
  if (!reach.only_sudden) {
    for (size_t index = 0; index < sums.size(); ++index)
      sums[index] += std::max(cells[index] - least, 0.0F);
  } else if (first < limit::kSuddenSide || first + sums.size() + limit::kSuddenSide > ns.size()) {
    for (size_t index = 0; index < sums.size(); ++index)
      sums[index] += excess(first + index, reach);
  } else {
    for (size_t index = 0; index < sums.size(); ++index) {
      float before = cells[index];
      float after = cells[index];
      for (size_t away = 1; away <= limit::kSuddenSide; ++away) {
        before = std::min(before, *(cells + index - away));
        after = std::min(after, cells[index + away]);
      }
      sums[index] += std::max(cells[index] - std::max(least, std::max(before, after)), 0.0F);
    }
  }
}

double Ledger::excess(size_t row, Reach reach) const {
  float all = 0;
  for (const Source& cells : cells_within(reach)) all += cells.excess(row, reach);
  return all;
}

double Ledger::excess_in_gap(size_t row, Reach reach) const {
  return reach.only_large && !is_large(Loop::kGap) ? 0 : cells_[Loop::kGap].excess(row, reach);
}

double Ledger::take(size_t row, double time, Reach reach) {
  if (time <= 0) return 0;
  excesses_.clear();
  for (const Source& cells : cells_within(reach)) {
    if (const float above = cells.excess(row, reach); above > 0)
      excesses_.emplace_back(above, cells.column);
  }
  std::ranges::sort(excesses_, std::greater(), &std::pair<float, size_t>::first);
  double left = time;
  for (const auto& [above, column] : excesses_) {
    const double taken = std::min<double>(above, left);
    take_from(column, row, static_cast<float>(taken));
    left -= taken;
  }
  return time - left;
}

void Ledger::take_from(size_t column, size_t row, float time) {
  if (time >= limit::kRememberedTake) taken_[column * loop.size() + row] += time;
  loop.columns[column].ns.edit()[row] -= time;
}

float Ledger::as_recorded(size_t column, size_t row) const {
  const float cell = loop.columns[column].own(row);
  const auto taken = taken_.find(column * loop.size() + row);
  return taken == taken_.end() ? cell : cell + taken->second;
}

void Ledger::take(size_t column, const Claim& claim) {
  for (size_t index = 0; index < claim.rows.size(); ++index) {
    loop.columns[column].ns.edit()[claim.rows[index]] -= claim.ns[index];
  }
}

std::optional<double> Ledger::mean_level(std::string_view counter) const {
  double all = 0;
  double length = 0;
  for_each_sample(counter, [&](int64_t from, int64_t until, double value) {
    const int64_t inside =
        std::min(until, loop.steps.back()->end) - std::max(from, loop.steps.front()->start);
    if (2 * inside < until - from) return;
    all += value * static_cast<double>(inside);
    length += static_cast<double>(inside);
  });
  return length > 0 ? std::optional(all / length) : std::nullopt;
}

Finding& Ledger::report(Kind kind, const Claim& claim, std::optional<size_t> column) {
  Finding& finding = findings_.emplace_back(Finding{.kind = kind,
                                                    .step_name = std::string(loop.name),
                                                    .steps = steps_of(loop, claim.rows),
                                                    .cost = std::llround(claim.cost())});
  if (column) note_place(finding, loop, *column);
  if (column && (kind == Kind::stall || kind == Kind::slowdown)) {
    const bool scoped = std::ranges::count(loop.columns, Role::collective, &Column::role) > 0;
    finding.may_be_waiting = loop.columns[*column].role == Role::collective || has_device() ||
                             (!scoped && loop.columns[*column].is_backward());
  }
  Removal& removal = removals.emplace_back(Removal{findings_.size() - 1, claim});
  for (size_t index = 0; index < loop.columns.size(); ++index) {
    const Column& own = loop.columns[index];
    const bool alike = column && own.role == loop.columns[*column].role &&
                       (own.is_pause() || own.role == Role::device);
    if (column ? index == *column || alike : own.role < Role::idle)
      removal.columns.push_back(index);
  }
  finding.note("step_count", std::ssize(claim.rows));
  finding.note("loop_steps", std::ssize(loop.steps));
  finding.note_whole("typical_step_ns", typical);
  // Among one step in N, a period shows only as its common multiple with N.
  const bool is_sample = !loop.thinned && !loop.process->text("scopes_every").empty();
  if (const auto every = period(claim); every && !is_sample) finding.note("period_steps", *every);
  if (loop.thinned) {
    finding.note("lacks", "scopes");
  } else if (!loop.process->text("version.python").empty() && loop.process->text("auto").empty()) {
    finding.note("lacks", "stacks");
  }
  return finding;
}

std::vector<bool> Ledger::mask(const Claim& claim) const {
  std::vector<bool> mask(loop.size());
  for (const size_t row : claim.rows) mask[row] = true;
  return mask;
}

std::optional<int64_t> Ledger::period(const Claim& claim) const {
  std::vector<int64_t> numbers;
  for (const size_t row : claim.rows) numbers.push_back(loop.steps[row]->number);
  return period_of(numbers);
}

}  // namespace stepscope::diagnose
