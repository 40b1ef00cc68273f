// Findings, `why` and `diff` as dicts.
#include "diagnose/diagnosis.hpp"

#include "python/read/convert.hpp"
#include "read/table.hpp"

namespace stepscope::python {
namespace {

using namespace diagnose;

std::optional<std::string> unless_empty(const std::string& text) {
  return read::only_if(!text.empty(), text);
}

nb::list describe_range(const format::Range& range) {
  return list_of(std::array{range.low, range.high}, std::identity());
}

nb::dict describe_stack(const ThreadStack& stack) {
  return make_dict({{"thread", unless_empty(stack.thread)}, {"frames", to_list(stack.frames)}});
}

nb::dict describe_finding(const Finding& finding) {
  nb::dict evidence;
  for (const auto& [key, fact] : finding.evidence) {
    evidence[to_str(key)] = std::visit([](const auto& value) { return convert(value); }, fact);
  }
  return make_dict({{"kind", finding.kind},
                    {"step_name", read::only_if(!finding.steps.empty(), finding.step_name)},
                    {"steps", list_of(finding.steps, describe_range)},
                    {"cost_ns", finding.cost},
                    {"share", finding.share},
                    {"attempt", finding.attempt},
                    {"rank", finding.rank},
                    {"ranks", list_of(finding.ranks, std::identity())},
                    {"scope", unless_empty(finding.scope)},
                    {"where", unless_empty(finding.where)},
                    {"explained", finding.explained},
                    {"summary", finding.summary},
                    {"advice", finding.advice},
                    {"evidence", evidence},
                    {"stacks", list_of(finding.stacks, describe_stack)}});
}

nb::dict describe_diagnosis(const Diagnosis& diagnosis) {
  const auto describe_warm_up = [](const WarmUp& warm_up) {
    return make_dict({{"step_name", warm_up.step_name},
                      {"steps", describe_range(warm_up.steps)},
                      {"extra_ns", warm_up.extra_ns},
                      {"compile_ns", warm_up.compile_ns}});
  };
  const nb::dict overhead = make_dict({{"estimate_ns", diagnosis.own_cost_ns}, {"share", diagnosis.own_share}});
  return make_dict({{"findings", list_of(diagnosis.findings, describe_finding)},
                    {"diagnosed_steps", diagnosis.steps},
                    {"warm_up", list_of(diagnosis.warm_ups, describe_warm_up)},
                    {"overhead", diagnosis.own_cost_ns > 0 ? nb::object(overhead) : nb::none()}});
}

template <class Compute>
auto unlocked(Compute compute) {
  const nb::gil_scoped_release release;
  return compute();
}

}  // namespace

void add_diagnosis(nb::module_ module) {
  module.def("diagnose", [](const read::Run& run, const read::Selection& selection) {
    return describe_diagnosis(unlocked([&] { return diagnose::diagnose(run, selection); }));
  });
}

}  // namespace stepscope::python
