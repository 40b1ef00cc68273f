#include "wording/wording.hpp"

#include "wording/phrases.hpp"

namespace stepscope::wording {
namespace {

Words words_of(const Finding& finding) {
  if (Words words = of_steady_cause(finding); !words.summary.empty()) return words;
  switch (finding.kind) {
    case Kind::input_wait:
      return of_input_wait(finding);
    case Kind::gc:
    case Kind::compile:
    case Kind::checkpoint:
      return of_pause(finding);
    case Kind::stall:
      return of_stall(finding);
    case Kind::slowdown:
      return of_slowdown(finding);
    case Kind::memory_growth:
      return of_memory_growth(finding);
    case Kind::contention:
    case Kind::throttling:
      return of_machine(finding);
    case Kind::device_wait:
    case Kind::launch_bound:
    case Kind::transfer:
    case Kind::communication:
    case Kind::overhead:
      return of_device(finding);
    case Kind::start_up:
      break;
    case Kind::straggler:
      return of_straggler(finding);
    case Kind::hang:
      return of_hang(finding);
    case Kind::mismatch:
      return of_mismatch(finding);
    case Kind::nonfinite_metric:
      return of_nonfinite_metric(finding);
  }
  return {};
}

// Only a time in the loop that the program can change is something for `ab` to measure.
const char* how_to_check(const Finding& finding) {
  constexpr std::array kOthers{Kind::hang, Kind::mismatch, Kind::start_up, Kind::contention,
                               Kind::throttling};
  return finding.cost > 0 && std::ranges::count(kOthers, finding.kind) == 0
             ? " Check the gain with `stepscope ab 'OLD COMMAND' 'NEW COMMAND'`."
             : " Check it with another `stepscope run`.";
}

}  // namespace

void word(diagnose::Findings& findings) {
  for (Finding& finding : findings) {
    Words words = words_of(finding);
    if (finding.has("under_straggler_ns"))
      words.summary += " What held the other ranks up is counted under `straggler`.";
    if (!finding.has("cause")) finding.note("cause", words.cause);
    finding.summary = std::move(words.summary);
    finding.advice = words.advice + how_to_check(finding);
  }
}

}  // namespace stepscope::wording
