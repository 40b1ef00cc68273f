// What the tables of a run share: their first columns, and their order.
#pragma once

#include "read/parallel.hpp"
#include "read/rows.hpp"
#include "read/table.hpp"

namespace stepscope::read {

inline constexpr size_t kKeyColumns = 5;

inline Table keyed_table(std::initializer_list<Column> further) {
  using enum Column::Type;
  Table table{.columns = {{"attempt", integer},
                          {"rank", integer},
                          {"pid", integer},
                          {"step_name", text},
                          {"step", integer}}};
  table.columns.insert(table.columns.end(), further);
  return table;
}

template <class... Values>
void add_row(Table& table, const RankView& view, const Row& row, const Values&... values) {
  table.add(0, row.process->attempt, row.process->rank, row.process->pid);
  if (row.step != nullptr) {
    table.add(3, view.step_names()[row.step->name], row.step->number);
  } else {
    table.add(3, std::nullopt, std::nullopt);
  }
  table.add(kKeyColumns, values...);
}

// A rank's rows, held chunk by chunk, and in time order by `sorted`.
template <class RowType>
struct RankRows {
  explicit RankRows(const RankView& view) : by_part(view.parts().size()) {
    parallel_for(by_part.size(),
                 [&](size_t part, size_t /*worker*/) { read_rows(view, part, by_part[part]); });
    for (const auto& rows : by_part) {
      for (const RowType& row : rows) sorted.push_back(&row);
    }
    std::ranges::stable_sort(sorted, {}, [](const RowType* row) {
      if constexpr (requires { row->id; }) {
        return std::pair(row->time, row->id);
      } else {
        return row->time;
      }
    });
  }

  std::vector<std::vector<RowType>> by_part;
  std::vector<const RowType*> sorted;
};

// A counter's value. The bounds keep a false one from being undefined behaviour.
inline int64_t to_integer(double value) {
  return value > -9e18 && value < 9e18 ? static_cast<int64_t>(value) : 0;
}

}  // namespace stepscope::read
