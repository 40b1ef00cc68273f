// The budget and the line profile as dicts.
#include <cmath>

#include "python/read/convert.hpp"
#include "python/read/dicts.hpp"
#include "tables/table.hpp"

namespace stepscope::python {

nb::list describe_stack_sums(const read::StackSums& sums) {
  return list_of(sums, [](const auto& sum) {
    return make_dict({{"thread", sum.first.thread},
                      {"step_name", sum.first.step_name},
                      {"frames", to_list(sum.first.frames)},
                      {"time_ns", sum.second}});
  });
}

nb::dict describe_budget(const budget::Budget* budget) {
  const budget::Budget none;
  const budget::Budget& own = budget != nullptr ? *budget : none;
  const auto describe_part = [](const budget::Part& part) {
    return make_dict({{"name", part.name}, {"time_ns", part.ns}});
  };
  const auto describe_row = [&](const budget::Row& row) {
    return make_dict(
        {{"name", row.name}, {"time_ns", row.ns}, {"parts", list_of(row.parts, describe_part)}});
  };
  const auto describe_line = [](const budget::Line& line) {
    return make_dict({{"where", line.where},
                      {"time_ns", line.ns},
                      {"calls", tables::only_if(!line.calls.empty(), line.calls)}});
  };
  return make_dict({{"wall_ns", tables::only_if(budget != nullptr, own.wall)},
                    {"loop_ns", tables::only_if(budget != nullptr, own.loop)},
                    {"budget", list_of(own.rows, describe_row)},
                    {"lines", list_of(own.lines, describe_line)},
                    {"worker_lines", list_of(own.worker_lines, describe_line)}});
}

}  // namespace stepscope::python
