#include "steptable/own_cost.hpp"

namespace stepscope::steptable {
namespace {

// What recording takes of the loop's thread, in nanoseconds; docs/performance.md has the method.
struct Prices {
  double scope;
  double step;
  double value;
};
constexpr Prices kNative{.scope = 45, .step = 500, .value = 150};
constexpr Prices kPython{.scope = 250, .step = 2000, .value = 400};
constexpr Prices kAuto{.scope = 3000, .step = 8000, .value = 2500};
constexpr double kCounterReading = 80'000;
constexpr double kLookAtParameters = 30'000;  // in each step of a loop without an optimizer
constexpr double kJaxResult = 50'000;
constexpr double kJaxResultOnHost = 115'000;  // our threads then take their time from XLA's

}  // namespace

double own_cost(const read::RankView& view, const RankFacts& rank) {
  double cost = 0;
  for (const auto& track : view.tracks()) {
    const read::Process& process = *view.processes()[track.process];
    const std::string_view rule = process.text("step_rule");
    const Prices& prices = !rule.empty() && rule != "marks"          ? kAuto
                           : !process.text("version.python").empty() ? kPython
                                                                     : kNative;
    cost += (prices.step + (rule == "parameters" || rule == "backward" ? kLookAtParameters : 0)) *
            static_cast<double>(track.steps.size());
    if (&track != view.tracks().data() && (&track)[-1].process == track.process) continue;
    const ProcessFacts& facts = rank.processes.at(&process);
    cost += prices.scope * static_cast<double>(facts.scopes) +
            prices.value * static_cast<double>(facts.values) +
            kCounterReading * static_cast<double>(facts.readings);
    if (const std::string_view platform = process.text("jax_platform"); !platform.empty())
      cost += (platform == "cpu" ? kJaxResultOnHost : kJaxResult) * static_cast<double>(facts.lags);
  }
  // Whole chunks are read, and hold other steps than those that were asked for.
  const auto selected = std::ranges::count_if(view.steps(), &read::Step::selected);
  cost *=
      static_cast<double>(selected) / static_cast<double>(std::max<size_t>(view.steps().size(), 1));
  for (const Loop& loop : rank.loops) {
    for (const Column& column : loop.columns) {
      if (column.role == Role::idle && format::is_own_scope(column.path)) cost += sum(column.ns);
    }
  }
  return cost;
}

}  // namespace stepscope::steptable
