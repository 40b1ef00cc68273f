// Turns some of the line profile's samples into a finding.
#include "diagnose/detectors.hpp"

namespace stepscope::diagnose {

void place_by_samples(Finding& finding, const read::Process& process,
                      std::span<const LineTime> times) {
  const std::string_view cwd = process.text("cwd");
  std::map<std::string, std::pair<double, const LineTime*>> lines;
  for (const LineTime& time : times) {
    auto& [all, largest] = lines[spell_frame(*telling_frame(*time.stack), cwd)];
    all += time.ns;
    if (largest == nullptr || time.ns > largest->ns) largest = &time;
  }
  if (lines.empty()) return;
  const auto& [where, most] =
      *std::ranges::max_element(lines, {}, [](const auto& line) { return line.second.first; });
  finding.where = where;
  finding.stacks = {{.frames = describe(*most.second->stack, process)}};
  if (const format::Frame* called = read::called_frame(*most.second->stack))
    finding.note("calls", spell_frame(*called, cwd));
}

Finding* report_sampled(Ledger& ledger, Kind kind, const char* cause,
                        std::span<const LineTime> times, double least) {
  Loop& loop = ledger.loop;
  std::map<size_t, double> by_column;
  double sampled = 0;
  for (const LineTime& time : times) {
    by_column[time.column] += time.ns;
    sampled += static_cast<double>(time.stack->duration);
  }
  const double samples = sampled / format::kWatchdogTick;
  if (samples < limit::kFewestSamples) return nullptr;
  Finding placed;
  place_by_samples(placed, *loop.process, times);
  if (ledger.blamed_on(placed.where) > limit::kBlamedAlready * sampled) return nullptr;

  // Each column gives up its part of every step, as far as nobody has been blamed for that.
  Times lost(loop.size());
  std::map<size_t, double> parts;
  for (const auto& [index, ns] : by_column) {
    const Column& column = loop.columns[index];
    const double all = std::max(sum(column.ns) * ledger.stretch[index], 1.0);
    const bool in_phase = column.paced > column.starved;
    parts[index] = std::min(
        ns / all, loop.is_by_wall() && !in_phase ? std::min(column.starved / all, 1.0) : 1.0);
    for (size_t row = 0; row < loop.size(); ++row)
      lost[row] += static_cast<float>(parts[index] * ledger.stretch[index] * column.ns[row]);
  }
  double whole = 0;
  for (size_t index = 0; index < loop.columns.size(); ++index)
    whole += sum(loop.columns[index].ns) * ledger.stretch[index];
  if (median(lost) < least * ledger.typical * whole / sum(loop.totals()) ||
      !ledger.matters(sum(lost)))
    return nullptr;
  Claim claim;
  for (size_t row = 0; row < loop.size(); ++row) claim.add(row, lost[row]);

  const size_t largest =
      std::ranges::max_element(by_column, {}, [](const auto& own) { return own.second; })->first;
  Finding& finding = ledger.report(kind, claim, largest);
  Removal& removal = ledger.removals.back();
  removal.steady = true;
  removal.columns.clear();
  for (const auto& [index, part] : parts) {
    removal.columns.push_back(index);
    for (float& time : loop.columns[index].ns.edit()) time *= static_cast<float>(1 - part);
  }
  for (size_t row = 0; row < loop.starved.size(); ++row)
    loop.starved[row] -= std::min(lost[row], loop.starved[row]);
  ledger.measure_columns();

  const double error = limit::kSamplingDeviations * std::sqrt((1 - parts[largest]) / samples);
  finding.low = std::max(1 - error, 0.0);
  finding.high = std::min(1 + error, whole / sum(lost));
  place_by_samples(finding, *loop.process, times);
  finding.note("cause", cause);
  finding.note("pattern", "steady");
  finding.note_whole("each_ns", mean(lost));
  return &finding;
}

}  // namespace stepscope::diagnose
