// A cause that only scopes show is seen in the steps that kept theirs. If it is in nearly all of
// those, it is in the thinned steps too, as far as these have time that nothing else explains.
#include "diagnose/detectors.hpp"
#include "diagnose/diagnosis.hpp"

namespace stepscope::diagnose {
namespace {

bool is_steady(const Finding& finding) {
  constexpr std::array kOfTheProgram{Kind::input_wait, Kind::gc,       Kind::compile,
                                     Kind::checkpoint, Kind::overhead, Kind::device_wait};
  return std::ranges::count(kOfTheProgram, finding.kind) > 0 && finding.has("step_count") &&
         finding.number("step_count") >= limit::kInAllSampledSteps * finding.number("loop_steps");
}

bool have_one_cause(const Finding& a, const Finding& b) {
  if (!a.where.empty() && a.where == b.where) return true;
  return a.kind == b.kind && (a.kind == Kind::input_wait ||
                              (a.text("cause") == b.text("cause") && a.text("cause") != "logging" &&
                               a.text("cause") != "side_work"));
}

// What a step of the loop would take without these.
double unexplained_ns(const DiagnosedLoop& loop, std::span<const Finding> findings) {
  double rest = loop.mean_ns;
  for (const Finding& finding : findings) rest -= static_cast<double>(finding.cost) / loop.steps;
  return rest;
}

// A finding of the thinned steps' own that has this cause is left without a cost.
double take_over(const Finding& finding, std::span<Finding> of_thinned) {
  const auto same = std::ranges::find_if(of_thinned, [&](const Finding& other) {
    return other.cost > 0 && is_steady(other) && have_one_cause(finding, other);
  });
  return same != of_thinned.end() ? static_cast<double>(std::exchange(same->cost, 0)) : 0;
}

void extend(const DiagnosedLoop& scoped, std::span<Finding> of_scoped, const DiagnosedLoop& thinned,
            std::span<Finding> of_thinned) {
  double room = unexplained_ns(thinned, of_thinned) - unexplained_ns(scoped, of_scoped);
  for (Finding& finding : of_scoped) {
    if (!is_steady(finding) || finding.cost <= 0) continue;
    const auto cost = static_cast<double>(finding.cost);
    const double each = cost / scoped.steps;
    const double seen = take_over(finding, of_thinned) / thinned.steps;
    const double unseen = std::max(std::min(each - seen, room), 0.0);
    if (seen == 0 && !is_in_thinned_steps(unseen, each, thinned.mean_ns)) continue;
    room -= unseen;
    finding.cost = std::llround(cost + (seen + unseen) * thinned.steps);
    for (const char* key : {"step_count", "loop_steps"})
      finding.note_whole(key, finding.number(key) * (1 + thinned.steps / scoped.steps));
    finding.steps = {{std::min(scoped.numbers.low, thinned.numbers.low),
                      std::max(scoped.numbers.high, thinned.numbers.high)}};
  }
}

}  // namespace

bool is_in_thinned_steps(double fits_ns, double each_ns, double step_ns) {
  return fits_ns >= limit::kLeastInThinned * std::min(each_ns, step_ns);
}

DiagnosedLoop::DiagnosedLoop(const Loop& loop, size_t first_finding)
    : process(loop.process),
      name(loop.name),
      thinned(loop.thinned),
      steps(static_cast<double>(loop.size())),
      numbers{loop.steps.front()->number, loop.steps.back()->number},
      mean_ns(mean(loop.totals())),
      first_finding(first_finding) {}

void extend_to_thinned_steps(std::span<const DiagnosedLoop> loops, Findings& findings) {
  const auto findings_of = [&](const DiagnosedLoop& loop) {
    return std::span(findings).subspan(loop.first_finding, loop.finding_count);
  };
  for (const DiagnosedLoop& thinned : loops) {
    const auto scoped = std::ranges::find_if(loops, [&](const DiagnosedLoop& loop) {
      return !loop.thinned && loop.process == thinned.process && loop.name == thinned.name;
    });
    if (thinned.thinned && scoped != loops.end())
      extend(*scoped, findings_of(*scoped), thinned, findings_of(thinned));
  }
  std::erase_if(findings, [](const Finding& finding) {
    return finding.cost == 0 && finding.text("lacks") == "scopes" && is_steady(finding);
  });
}

}  // namespace stepscope::diagnose
