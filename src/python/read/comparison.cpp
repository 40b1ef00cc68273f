// `diff` and `ab` as dicts.
#include "compare/comparison.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "compare/turns.hpp"
#include "python/read/convert.hpp"
#include "tables/table.hpp"

namespace stepscope::python {
namespace {

using namespace compare;
using Runs = std::vector<const read::Run*>;

// `whole` is what the relative figures are shares of.
nb::dict describe_change(const Change& change, double whole) {
  const auto interval = [&](double unit) -> nb::object {
    if (!change.margin || unit <= 0) return nb::none();
    return list_of(std::array{(change.difference() - *change.margin) / unit,
                              (change.difference() + *change.margin) / unit},
                   std::identity());
  };
  return make_dict(
      {{"a", change.a},
       {"b", change.b},
       {"difference", change.difference()},
       {"difference_interval", interval(1)},
       {"change", tables::only_if(whole > 0, change.difference() / std::max(whole, 1e-300))},
       {"change_interval", interval(whole)}});
}

nb::dict describe_loop(const LoopComparison& loop) {
  const auto describe_scope = [](const LoopComparison::Scope& scope) {
    return make_dict(
        {{"path", scope.path}, {"self_ns", describe_change(scope.self_ns, scope.self_ns.a)}});
  };
  const auto describe_line = [](const LoopComparison::Line& line) {
    return make_dict({{"where", line.where},
                      {"calls", tables::only_if(!line.calls.empty(), line.calls)},
                      {"time_ns", describe_change(line.ns, line.ns.a)}});
  };
  nb::object loss = nb::none();
  if (loop.loss) {
    loss = make_dict({{"name", loop.loss->name},
                      {"a", loop.loss->late.a},
                      {"b", loop.loss->late.b},
                      {"parts", loop.loss->parts}});
  }
  return make_dict({{"name", loop.name},
                    {"verdict", name_of(loop.verdict)},
                    {"unit", tables::only_if(!loop.unit.empty(), loop.unit)},
                    {"steps_a", std::llround(loop.steps_a)},
                    {"steps_b", std::llround(loop.steps_b)},
                    {"mean_ns", describe_change(loop.ns, loop.ns.a)},
                    {"scope", loop.cause ? convert(loop.scopes[*loop.cause].path) : nb::none()},
                    {"scopes", list_of(loop.scopes, describe_scope)},
                    {"lines", list_of(loop.lines, describe_line)},
                    {"loss", loss},
                    {"runs_needed", loop.runs_needed},
                    {"machine_differs", loop.machine_differs},
                    {"notes", to_list(loop.notes)}});
}

// The steps' name, a unit, and how much of it each side does in a step.
using Work = std::tuple<std::string, std::string, std::array<double, 2>>;

nb::dict diff(const Runs& a, const Runs& b, const read::Selection& selection, double threshold,
              const std::optional<Work>& work) {
  std::array<std::vector<Profile>, 2> sides;
  const Comparison comparison = unlocked([&] {
    for (size_t side = 0; side < sides.size(); ++side) {
      for (const read::Run* run : side == 0 ? a : b) {
        std::ranges::move(profile_attempts(*run, selection), std::back_inserter(sides.at(side)));
      }
      if (sides.at(side).empty()) throw base::ReadError("a side of the comparison has no runs");
      for (Profile& profile : sides.at(side)) {
        if (work) profile.give_work(get<0>(*work), get<1>(*work), get<2>(*work).at(side));
      }
    }
    return compare::compare(sides[0], sides[1], threshold);
  });
  const auto describe_memory = [](const std::pair<std::string, Change>& peak) {
    return make_dict(
        {{"source", peak.first}, {"peak_bytes", describe_change(peak.second, peak.second.a)}});
  };
  return make_dict({{"runs_a", sides[0].size()},
                    {"runs_b", sides[1].size()},
                    {"steps", list_of(comparison.loops, describe_loop)},
                    {"memory", list_of(comparison.memory, describe_memory)},
                    {"only_in_a", to_list(comparison.only_in_a)},
                    {"only_in_b", to_list(comparison.only_in_b)}});
}

using Fields = std::array<double, 6>;

Block block_of(const Fields& fields) {
  return std::apply([](auto... each) { return Block{each...}; }, fields);
}

nb::dict turns(const std::vector<std::vector<std::array<Fields, 2>>>& given, double threshold,
               double luck, bool is_last_look) {
  std::vector<Launch> launches;
  for (const auto& pairs : given) {
    Launch& launch = launches.emplace_back();
    for (const auto& [a, b] : pairs) launch.push_back({block_of(a), block_of(b)});
  }
  const TurnResult result = compare_turns(launches, {threshold, luck, is_last_look});
  const bool is_bounded = std::isfinite(result.high);
  return make_dict({{"verdict", name_of(result.verdict)},
                    {"change", result.change},
                    {"change_low", tables::only_if(is_bounded, result.low)},
                    {"change_high", tables::only_if(is_bounded, result.high)},
                    {"a_ns", result.a_ns},
                    {"b_ns", result.b_ns},
                    {"decided", result.is_decided}});
}

}  // namespace

void add_comparison(nb::module_ module) {
  module.def("diff", diff, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("compare_turns", turns)
      .def("has_rare_cost", [](const Fields& fields, double typical_ns) {
        return has_rare_cost(block_of(fields), typical_ns);
      });
}

}  // namespace stepscope::python
