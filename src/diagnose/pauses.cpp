// Collections, compilations and checkpoints, which have scopes of their own.
#include <utility>

#include "base/json.hpp"
#include "diagnose/blame.hpp"
#include "diagnose/detectors.hpp"
#include "diagnose/spikes.hpp"

namespace stepscope::diagnose {
namespace {

struct Pause {
  Role role;
  Kind kind;
};

constexpr std::array kPauses{Pause{Role::gc, Kind::gc}, Pause{Role::compile, Kind::compile},
                             Pause{Role::checkpoint, Kind::checkpoint}};

// They hold the GIL, so the loop stood still wherever it was.
void add_others_collections(Ledger& ledger, Times& times) {
  for (size_t row = 0; row < ledger.loop.others_gc.size(); ++row) {
    if (const float time = ledger.loop.others_gc[row];
        time > limit::kLeastOthersPause * ledger.typical) {
      times[row] += static_cast<float>(ledger.take(row, time, {}));
    }
  }
}

// Checking the cache that missed, and the new code's first run, lie outside the compiler's scope.
void add_time_around_compiles(Ledger& ledger, Times& times) {
  for (size_t row = 0; row < times.size(); ++row) {
    times[row] += static_cast<float>(
        ledger.take(row, limit::kAroundCompile * times[row], {.only_sudden = true}));
  }
}

void find(Ledger& ledger, const Pause& pause, const Times& times,
          const std::map<size_t, float>& stretched, std::optional<size_t> column) {
  // Young collections come in every step, and are a finding only if they add up to much.
  const bool steady = median(times) >= limit::kSteadyPause * ledger.typical;
  const double least = pause.role == Role::gc && !steady ? limit::kSteadyPause * ledger.typical : 0;
  Claim claim;
  for (size_t row = 0; row < times.size(); ++row) {
    if (times[row] > least) claim.add(row, times[row]);
  }
  if (pause.role == Role::gc && !steady) claim = claim.without_small();
  if (!ledger.matters(claim.cost())) return;

  Finding& finding = ledger.report(pause.kind, claim, column);
  Times sizes = claim.ns;
  for (size_t index = 0; index < sizes.size(); ++index) {
    if (const auto more = stretched.find(claim.rows[index]); more != stretched.end())
      sizes[index] += more->second;
  }
  note_sizes(finding, "pause_ns", sizes);
  double asked_for = 0;
  for (const steptable::Point& point : ledger.facts.counter(format::kExplicitCollections.name))
    asked_for += point.value;
  if (pause.role == Role::gc && asked_for > sum(sizes) / 2)
    finding.note("cause", "explicit_collection");
  if (!column) return;
  Blame(ledger.loop, *column, 0, ledger.mask(claim)).place(finding, claim.rows);
  for (const base::Arg& arg : base::parse_args(ledger.loop.columns[*column].args)) {
    if (arg.name == "generation" && !arg.is_text && arg.value.size() == 1) {
      finding.note(arg.name, int64_t{arg.value[0] - '0'});
    } else if (arg.name == "function" && pause.role == Role::compile) {
      finding.note(arg.name, arg.value);
    }
  }
}

}  // namespace

void find_pauses(Ledger& ledger) {
  Loop& loop = ledger.loop;
  for (const Pause& pause : kPauses) {
    Times times;
    std::map<size_t, float>
        stretched;  // by row: what the machine has been blamed for, or a device hid
    std::optional<size_t> largest;
    double most = 0;
    for (size_t index = 0; index < loop.columns.size(); ++index) {
      if (loop.columns[index].role != pause.role) continue;
      Times& cells = loop.columns[index].ns.edit();
      if (const double all = sum(cells); all > most) {
        most = all;
        largest = index;
      }
      times.resize(loop.size());
      for (size_t row = 0; row < cells.size(); ++row) {
        if (cells[row] == 0) continue;
        if (const float more = ledger.as_recorded(index, row) - cells[row]; more > 0)
          stretched[row] += more;
        times[row] += std::exchange(cells[row], 0);
      }
    }
    if (pause.role == Role::gc && !loop.others_gc.empty()) {
      times.resize(loop.size());
      add_others_collections(ledger, times);
    }
    if (pause.role == Role::compile) add_time_around_compiles(ledger, times);
    if (!times.empty()) find(ledger, pause, times, stretched, largest);
  }
}

}  // namespace stepscope::diagnose
