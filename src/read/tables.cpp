#include "read/tables.hpp"

#include "read/keyed_table.hpp"

namespace stepscope::read {
namespace {

using enum Column::Type;

// Ids are per capture. The capture's index above them makes them unique in the run.
int64_t id_in_run(const Process& process, uint64_t id) {
  constexpr unsigned kIdBits = 42;
  return static_cast<int64_t>((static_cast<uint64_t>(process.index) << kIdBits) + id);
}

std::optional<std::string_view> unless_empty(std::string_view value) {
  return only_if(!value.empty(), value);
}

template <class RowType, class Add>
void for_each_row(const Run& run, const Selection& selection, Add add) {
  for (const Rank& rank : run.ranks(selection)) {
    const RankView view(rank, selection);
    const RankRows<RowType> rows(view);
    for (const RowType* row : rows.sorted) add(view, *row);
  }
}

// One row for each metric of each step, where its first value was.
std::vector<ValueRow> reduce_metrics(std::span<const ValueRow* const> values) {
  std::vector<ValueRow> reduced;
  std::map<std::tuple<const Step*, const Process*, format::Series>, size_t> positions;
  for (const ValueRow* row : values) {
    if (row->series.is_counter()) continue;
    const format::Series key{.name = row->series.name, .kind = row->series.kind};
    const auto [position, added] =
        positions.try_emplace({row->step, row->process, key}, reduced.size());
    if (added || row->step == nullptr) {
      reduced.push_back(*row);
      continue;
    }
    ValueRow& earlier = reduced[position->second];
    earlier.value = row->series.adds_up() ? earlier.value + row->value : row->value;
    if (!row->series.unit.empty()) earlier.series.unit = row->series.unit;
  }
  return reduced;
}

}  // namespace

Table scopes_table(const Run& run, const Selection& selection) {
  Table table = keyed_table({{"id", integer},
                             {"parent_id", integer},
                             {"thread", text},
                             {"name", text},
                             {"cat", text},
                             {"depth", integer},
                             {"start_ns", integer},
                             {"duration_ns", integer},
                             {"self_ns", integer},
                             {"args", json},
                             {"flops", real},
                             {"bytes", real},
                             {"track", integer}});
  for_each_row<ScopeRow>(run, selection, [&](const RankView& view, const ScopeRow& row) {
    add_row(
        table, view, row, id_in_run(*row.process, row.id),
        only_if(row.parent_id != 0, id_in_run(*row.process, row.parent_id)), row.thread,
        row.site.name, row.site.cat, row.depth, row.time, only_if(row.closed, row.duration),
        only_if(row.closed, std::max<int64_t>(format::wrapping_sub(row.duration, row.child_ns), 0)),
        unless_empty(row.site.args), only_if(row.site.flops != 0, row.site.flops),
        only_if(row.site.bytes != 0, row.site.bytes), id_in_run(*row.process, row.track));
  });
  return table;
}

Table metrics_table(const Run& run, const Selection& selection) {
  Table table =
      keyed_table({{"name", text}, {"value", real}, {"unit", text}, {"time_ns", integer}});
  for (const Rank& rank : run.ranks(selection)) {
    const RankView view(rank, selection);
    const RankRows<ValueRow> rows(view);
    for (const ValueRow& row : reduce_metrics(rows.sorted)) {
      add_row(table, view, row, row.series.name, row.value, unless_empty(row.series.unit),
              row.time);
    }
  }
  return table;
}

Table events_table(const Run& run, const Selection& selection) {
  Table table =
      keyed_table({{"time_ns", integer}, {"thread", text}, {"name", text}, {"args", json}});
  for_each_row<EventRow>(run, selection, [&](const RankView& view, const EventRow& row) {
    add_row(table, view, row, row.time, row.thread, row.name, unless_empty(row.args));
  });
  return table;
}

Table samples_table(const Run& run, const Selection& selection) {
  Table table =
      keyed_table({{"time_ns", integer}, {"name", text}, {"value", real}, {"unit", text}});
  for_each_row<ValueRow>(run, selection, [&](const RankView& view, const ValueRow& row) {
    if (!row.series.is_counter()) return;
    add_row(table, view, row, row.time, row.series.name, row.value, unless_empty(row.series.unit));
  });
  return table;
}

}  // namespace stepscope::read
