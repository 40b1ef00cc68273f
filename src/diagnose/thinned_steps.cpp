// A cause that only scopes show is seen in the steps that kept theirs. If it is in nearly all of
// those, it is in the thinned steps too, unless these are shorter by that much.
#include "diagnose/detectors.hpp"

namespace stepscope::diagnose {
namespace {

bool is_steady(const Finding& finding) {
  constexpr std::array kOfTheProgram{Kind::input_wait,    Kind::gc,           Kind::compile,
                                     Kind::checkpoint,    Kind::launch_bound, Kind::transfer,
                                     Kind::communication, Kind::overhead,     Kind::device_wait};
  return std::ranges::count(kOfTheProgram, finding.kind) > 0 && finding.has("step_count") &&
         finding.number("step_count") >= limit::kInAllSampledSteps * finding.number("loop_steps");
}

bool have_one_cause(const Finding& a, const Finding& b) {
  return std::tuple(a.kind, a.text("cause"), a.where) ==
         std::tuple(b.kind, b.text("cause"), b.where);
}

void add_steps(Finding& finding, const DiagnosedLoop& scoped, const DiagnosedLoop& thinned) {
  const double more = static_cast<double>(thinned.steps) / static_cast<double>(scoped.steps);
  finding.note_whole("step_count", finding.number("step_count") * (1 + more));
  finding.note_whole("loop_steps", finding.number("loop_steps") * (1 + more));
  finding.steps = {{std::min(scoped.numbers.low, thinned.numbers.low),
                    std::max(scoped.numbers.high, thinned.numbers.high)}};
}

// `others` are the thinned steps' own findings. One that is taken over is left without a cost.
void extend(Finding& finding, const DiagnosedLoop& scoped, const DiagnosedLoop& thinned,
            std::span<Finding> others) {
  const auto cost = static_cast<double>(finding.cost);
  const double each = cost / static_cast<double>(scoped.steps);
  double more = each * static_cast<double>(thinned.steps);
  const auto same = std::ranges::find_if(others, [&](const Finding& other) {
    return is_steady(other) && (have_one_cause(finding, other) ||
                                (!finding.where.empty() && finding.where == other.where));
  });
  if (same != others.end()) {
    more = static_cast<double>(std::exchange(same->cost, 0));
  } else if (thinned.typical_ns < scoped.typical_ns - each / 2) {
    return;
  } else if (scoped.process->text("scopes_every").empty()) {
    finding.low *= cost / (cost + more);  // they are of another time, and no sample
  }
  finding.cost = std::llround(cost + more);
  add_steps(finding, scoped, thinned);
}

}  // namespace

DiagnosedLoop::DiagnosedLoop(const Loop& loop, size_t first_finding)
    : process(loop.process),
      name(loop.name),
      thinned(loop.thinned),
      steps(loop.size()),
      numbers{loop.steps.front()->number, loop.steps.back()->number},
      typical_ns(median(loop.totals())),
      first_finding(first_finding) {}

void extend_to_thinned_steps(std::span<const DiagnosedLoop> loops, Findings& findings) {
  const auto findings_of = [&](const DiagnosedLoop& loop) {
    return std::span(findings).subspan(loop.first_finding, loop.finding_count);
  };
  for (const DiagnosedLoop& thinned : loops) {
    const auto scoped = std::ranges::find_if(loops, [&](const DiagnosedLoop& loop) {
      return !loop.thinned && loop.process == thinned.process && loop.name == thinned.name;
    });
    if (!thinned.thinned || scoped == loops.end()) continue;
    for (Finding& finding : findings_of(*scoped)) {
      if (is_steady(finding) && finding.cost > 0)
        extend(finding, *scoped, thinned, findings_of(thinned));
    }
  }
  std::erase_if(findings, [](const Finding& finding) {
    return finding.cost == 0 && finding.text("lacks") == "scopes" && is_steady(finding);
  });
}

}  // namespace stepscope::diagnose
