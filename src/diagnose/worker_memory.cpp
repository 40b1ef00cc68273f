// Memory that grows in a loader's workers.
#include <charconv>

#include "diagnose/detectors.hpp"
#include "diagnose/growth.hpp"
#include "read/censuses.hpp"

namespace stepscope::diagnose {
namespace {

// From the first reading to the first that is near the highest. Workers that start again for each
// epoch copy the same pages again.
std::optional<Growth> first_rise(const Loop& loop, const Points& points) {
  const double peak = std::ranges::max(points, {}, &Point::value).value;
  const auto top = std::ranges::find_if(
      points, [&](const Point& point) { return point.value >= limit::kMostOfPeak * peak; });
  auto foot = top;
  while (foot != points.begin() && foot->value > (1 - limit::kMostOfPeak) * peak) --foot;
  const size_t first = loop.row_at(foot->time);
  const size_t last = loop.row_at(top->time);
  if (last <= first) return std::nullopt;
  return Growth{first, (top->value - foot->value) / static_cast<double>(last - first), 0, peak};
}

void find_copying(const Loop& loop, const ProcessFacts& facts, Findings& findings) {
  const Points& copied = facts.counter("workers_copied_bytes");
  std::string_view objects = loop.process->text("loader_objects");
  const auto lasting = find_growth(loop, copied);
  const auto growth = objects.empty() ? lasting : first_rise(loop, copied);
  const auto workers = std::max<int64_t>(loop.process->number("loader_workers").value_or(1), 1);
  if (!growth || growth->size() < limit::kLeastCopied * static_cast<double>(workers)) return;
  Finding& finding = findings.emplace_back(describe_growth(loop, *growth, "workers"));
  finding.note("cause", "copy_on_write");
  finding.note("loader_workers", workers);
  if (objects.empty()) return;
  finding.note("holder", std::string(objects.substr(0, objects.find('\n'))));
  finding.note("dataset", std::string(objects.substr(objects.rfind('\n') + 1)));
  objects.remove_prefix(objects.find('\n') + 1);
  int64_t entries = 0;
  std::from_chars(objects.data(), objects.data() + objects.size(), entries);
  finding.note("entries", entries);
}

void find_worker_leak(const Loop& loop, const ProcessFacts& facts, Findings& findings) {
  const auto growth = find_growth(loop, facts.counter("workers_kept_bytes"));
  if (!growth || growth->size() < limit::kLeastWorkerGrowth) return;
  const Suspects suspects(read::censuses_of(*loop.process, format::kWorkerCensusPrefix), false);
  const bool is_named = !suspects.all.empty() && suspects.all[0].holder.growth.host >=
                                                     limit::kHolderPart * limit::kLeastGrowth;
  if (is_named && suspects.all[0].holder.most_entries > 0) return;
  Finding& finding = findings.emplace_back(describe_growth(loop, *growth, "workers"));
  finding.note("cause", "worker_leak");
  note_steps_left_on_host(finding, loop, facts, *growth);
  if (is_named) note_holder(finding, suspects, suspects.all[0]);
}

}  // namespace

void find_growth_in_workers(const RankFacts& rank, const Loop& loop, Findings& findings) {
  const ProcessFacts& facts = rank.processes.at(loop.process);
  if (facts.counter("workers_copied_bytes").empty()) return;
  find_copying(loop, facts, findings);
  find_worker_leak(loop, facts, findings);
}

}  // namespace stepscope::diagnose
