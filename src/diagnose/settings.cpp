// Settings that are known to cost. Each is reported only with this run's evidence that it did.
#include <sstream>

#include "diagnose/detectors.hpp"

namespace stepscope::diagnose {
namespace {

template <class Picks>
std::vector<LineTime> with_frame(std::span<const LineTime> times, Picks picks) {
  std::vector<LineTime> some;
  std::ranges::copy_if(times, std::back_inserter(some), [&](const LineTime& time) {
    return std::ranges::any_of(time.stack->frames, picks);
  });
  return some;
}

// It stores a traceback for each operator, which the samples show. Its checks of each gradient
// are part of the backward pass, which they do not.
void find_anomaly_detection(Ledger& ledger, std::span<const LineTime> times) {
  if (ledger.loop.process->text("setting.anomaly_detection").empty()) return;
  const auto formats = [](const format::Frame& frame) {
    return frame.owner == format::Frame::Owner::platform &&
           (frame.file.ends_with("/traceback.py") || frame.file.ends_with("/linecache.py"));
  };
  Finding* finding = report_sampled(ledger, Kind::overhead, "anomaly_detection",
                                    with_frame(times, formats), limit::kLeastOfSetting);
  if (finding == nullptr) return;
  double backward = 0;
  for (const Column& column : ledger.loop.columns)
    backward += column.is_backward() ? sum(column.ns) : 0;
  finding->high += backward / static_cast<double>(finding->cost);
}

// Only one that is written in Python has frames.
void find_tracer(Ledger& ledger, std::span<const LineTime> times) {
  const std::string_view tracer = ledger.loop.process->text("setting.tracer");
  if (tracer.empty()) return;
  const std::string_view file = tracer.substr(0, tracer.rfind('\n'));
  const std::string_view function = tracer.substr(tracer.rfind('\n') + 1);
  const auto traces = [&](const format::Frame& frame) {
    return frame.file == file &&
           (frame.function == function || frame.owner != format::Frame::Owner::user);
  };
  Finding* finding = report_sampled(ledger, Kind::overhead, "tracer", with_frame(times, traces),
                                    limit::kLeastOfSetting);
  if (finding == nullptr) return;
  finding->note("function", std::string(function));
  ledger.allow_for_spillover(*finding);
}

Finding& report_share(Ledger& ledger, const char* cause, double share) {
  Claim claim;
  const Times totals = ledger.loop.totals();
  for (size_t row = 0; row < totals.size(); ++row) claim.add(row, share * totals[row]);
  Finding& finding = ledger.report(Kind::overhead, claim);
  ledger.removals.back().steady = true;
  finding.note("cause", cause);
  finding.note_whole("each_ns", mean(claim.ns));
  return finding;
}

// The recorder has timed its calls in a few steps. Python's own part in them is not in that.
void find_native_tracer(Ledger& ledger) {
  std::istringstream noted{std::string(ledger.loop.process->text("native_tracer"))};
  std::string type;
  double inside = 0;
  double all = 0;
  if (!(std::getline(noted, type) >> inside >> all) || inside < limit::kLeastOfSetting * all ||
      inside >= all || ledger.loop.is_by_wall())
    return;
  Finding& finding = report_share(ledger, "tracer", inside / all);
  finding.note("function", type);
  finding.low = limit::kFaultsAtLeast;
  ledger.allow_for_spillover(finding);
}

// Host and device take turns, where the shorter of them could be hidden.
void find_launch_blocking(Ledger& ledger) {
  const Loop& loop = ledger.loop;
  if (loop.process->text("setting.launch_blocking").empty()) return;
  const auto busy = ledger.facts.utilization({loop.steps.front()->start, loop.steps.back()->end});
  if (!busy || std::min(*busy, 1 - *busy) < limit::kLeastOfSetting) return;
  Finding& finding = report_share(ledger, "launch_blocking", std::min(*busy, 1 - *busy));
  ledger.removals.pop_back();  // no replay can take it out, as it has left no lag to go by
  finding.low = limit::kBoundByClock;
  finding.note("utilization", *busy);
}

// Memory that the allocator gives back after each step must be mapped again in the next.
void find_page_faults(Ledger& ledger) {
  if (ledger.has_device() || ledger.facts.counter("system_cpu_ns").empty() ||
      ledger.loop.process->number("loader_workers") > 0)
    return;
  const double faults = median(ledger.per_step("minor_faults"));
  const double system = mean(ledger.per_step("system_cpu_ns"));
  const double working = std::max(mean(ledger.per_step("cpu_ns")), ledger.typical);
  const double share = std::min(system, faults * limit::kLongestMinorFault) / working;
  const Points& resident = ledger.facts.counter("rss_bytes");
  const double grown = resident.empty() ? 0 : resident.back().value - resident.front().value;
  const double mapped = faults * limit::kPage * static_cast<double>(ledger.loop.size());
  if (share < limit::kLeastInFaults || grown > mapped / 2 ||
      ledger.run_ns < limit::kShortestForFaults)
    return;
  Finding& finding = report_share(ledger, "page_faults", share);
  finding.low = limit::kFaultsAtLeast;
  finding.note("page_faults", faults);
}

}  // namespace

void find_settings(Ledger& ledger, std::span<const LineTime> times) {
  find_anomaly_detection(ledger, times);
  find_tracer(ledger, times);
  find_native_tracer(ledger);
  find_launch_blocking(ledger);
}

void name_growing_state(const read::Process& process, Findings& findings) {
  std::istringstream noted{std::string(process.text("growing_state"))};
  std::string holder;
  int64_t size = 0;
  int64_t passes = 0;
  if (!(std::getline(noted, holder) >> size >> passes)) return;
  for (Finding& finding : findings) {
    const bool in_passes = !finding.has("place") || finding.scope.ends_with("forward") ||
                           finding.scope.ends_with("backward");
    if (finding.kind != Kind::slowdown || finding.text("pattern") != "drift" || !in_passes ||
        finding.has("metric"))
      continue;
    finding.note("cause", "growing_state");
    finding.note("holder", holder);
    finding.note("size", size);
    finding.note("passes", passes);
    finding.explained = true;
  }
}

void find_steady_faults(Ledger& ledger) {
  if (ledger.removals.empty()) find_page_faults(ledger);
}

}  // namespace stepscope::diagnose
