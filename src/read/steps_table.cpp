// The table of steps, with a column for each counter and metric.
#include <set>

#include "read/keyed_table.hpp"
#include "read/tables.hpp"

namespace stepscope::read {
namespace {

using enum Column::Type;
using format::SeriesKind;

// Names made per step would otherwise fill a square.
constexpr size_t kMostValueColumns = 1024;

// Present even when none of the selected steps had a reading.
constexpr std::array kHostCounters{"rss_bytes",         "cpu_ns",          "run_queue_ns",
                                   "minor_faults",      "major_faults",    "read_bytes",
                                   "write_bytes",       "disk_read_bytes", "disk_write_bytes",
                                   "counter_window_ns", "counter_steps"};

class ValueColumns {
 public:
  explicit ValueColumns(const Table& table) {
    for (const Column& column : table.columns) taken_.insert(column.name);
    for (const char* name : kHostCounters) cells_of({.name = name, .kind = SeriesKind::change});
  }

  void add(size_t row, const format::Series& series, double value) {
    Cells* cells = cells_of(series);
    if (cells == nullptr) return;
    if (cells->size() <= row) cells->resize(row + 1);
    std::optional<double>& cell = (*cells)[row];
    cell = series.adds_up() && cell ? *cell + value : value;
  }

  void append_to(Table& table) {
    const size_t rows = table.columns.front().size;
    for (auto& [column, cells] : columns_) {
      cells.resize(rows);
      for (const std::optional<double>& cell : cells) {
        cell&& column.type == integer ? column.add(to_integer(*cell)) : column.add(cell);
      }
      cells = {};
      table.columns.push_back(std::move(column));
    }
    if (overflowed_) {
      table.warnings.push_back("steps() stops at " + std::to_string(kMostValueColumns) +
                               " columns of values; metrics() has them all");
    }
  }

 private:
  using Cells = std::vector<std::optional<double>>;

  Cells* cells_of(const format::Series& series) {
    const std::string_view family = series.is_counter()               ? "counter."
                                    : series.kind == SeriesKind::work ? "work."
                                                                      : "metric.";
    if (const auto found = indexes_.find({family, series.name}); found != indexes_.end()) {
      return &columns_[found->second].second;
    }
    if (columns_.size() >= kMostValueColumns) {
      overflowed_ = true;
      return nullptr;
    }
    std::string name = valid_utf8(series.name);
    while (!taken_.insert(name).second) name.insert(0, family);
    indexes_[{family, series.name}] = columns_.size();
    return &columns_.emplace_back(Column(name, series.is_counter() ? integer : real), Cells())
                .second;
  }

  std::map<std::pair<std::string_view, std::string_view>, size_t> indexes_;
  std::vector<std::pair<Column, Cells>> columns_;
  std::set<std::string> taken_;
  bool overflowed_ = false;
};

}  // namespace

Table steps_table(const Run& run, const Selection& selection) {
  Table table = keyed_table({{"start_ns", integer},
                             {"duration_ns", integer},
                             {"gap_ns", integer},
                             {"device_ns", integer}});
  ValueColumns values(table);
  for (const Rank& rank : run.ranks(selection)) {
    const RankView view(rank, selection);
    std::vector<const Step*> steps;
    for (const Step& step : view.steps()) {
      if (step.selected) steps.push_back(&step);
    }
    std::ranges::stable_sort(steps, {}, &Step::start);

    std::vector<size_t> row_of(view.steps().size());
    const auto row = [&](const Step* step) -> size_t& {
      return row_of[static_cast<size_t>(step - view.steps().data())];
    };
    for (const Step* step : steps) {
      row(step) = table.columns.front().size;
      add_row(table, view, {rank[step->process], step}, step->start,
              only_if(step->finished, step->duration()),
              only_if(step->gap != format::kUnknown, step->gap), std::nullopt);
    }
    const RankRows<ValueRow> rows(view);
    for (const ValueRow* value : rows.sorted) {
      if (value->step != nullptr) values.add(row(value->step), value->series, value->value);
    }
  }
  values.append_to(table);
  return table;
}

}  // namespace stepscope::read
