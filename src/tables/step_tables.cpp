// The tables that reduce values step by step, over however many chunks a step lasts.
#include "tables/row_source.hpp"
#include "tables/series_names.hpp"
#include "tables/step_batch.hpp"
#include "tables/tables.hpp"

namespace stepscope::tables {
namespace {

using enum Column::Type;

// Names made per step would otherwise fill a square.
constexpr size_t kMostValueColumns = 1024;
constexpr size_t kCellsAtOnce = 1 << 17;

// The bounds keep a false counter from being undefined behaviour.
int64_t to_integer(double value) {
  return value > -9e18 && value < 9e18 ? static_cast<int64_t>(value) : 0;
}

// The time in which any of a step's device scopes was running, if all of them are known.
class DeviceTime {
 public:
  void add(const read::Measured& measured) {
    incomplete_ = incomplete_ || (measured.wanted_device && !measured.device);
    if (const auto& device = measured.device)
      intervals_.emplace_back(device->start, device->start + device->duration);
  }

  std::optional<int64_t> total() {
    std::ranges::sort(intervals_);
    int64_t total = 0;
    int64_t reached = 0;
    for (const auto& [start, end] : intervals_) {
      total += std::max<int64_t>(end - std::max(start, reached), 0);
      reached = std::max(reached, end);
    }
    return only_if(!incomplete_ && !intervals_.empty(), total);
  }

 private:
  std::vector<std::pair<int64_t, int64_t>> intervals_;
  bool incomplete_ = false;
};

class StepRows : public RowSource {
 public:
  explicit StepRows(std::span<const format::Series> columns) {
    for (const format::Series& series : columns) add_column(series);
  }

  [[nodiscard]] Table empty() const override {
    Table table = keyed_table({{"start_ns", integer},
                               {"duration_ns", integer},
                               {"gap_ns", integer},
                               {"device_ns", integer},
                               {"has_scopes", boolean},
                               {"operator_window", boolean}});
    for (const auto* named : names_.in_order()) {
      table.columns.emplace_back(named->name, named->is_integer ? integer : real);
    }
    if (overflowed_) {
      table.warnings.push_back("the steps table stops at " + std::to_string(kMostValueColumns) +
                               " columns of values; the metrics table has them all");
    }
    return table;
  }

  // Batches come in order, so `whole` makes no difference.
  void start(const read::RankView& view, bool /*whole*/) override {
    view_ = &view;
    batches_.emplace(view, kCellsAtOnce / names_.in_order().size());
  }

  bool append_next(Table& table) override {
    if (!batches_->next()) return false;
    const size_t rows = batches_->steps().size();
    std::vector<read::Reduced> cells(names_.in_order().size() * rows);
    std::vector<std::pair<format::Series, const SeriesNames::Named*>> known;
    batches_->for_each<read::ValueRow>([&](size_t position, const read::ValueRow& row) {
      if (row.series_index >= known.size()) known.resize(row.series_index + 1);
      auto& [series, named] = known[row.series_index];
      if (series.name.data() != row.series.name.data() || series.kind != row.series.kind)
        named = names_.find(series = row.series);
      if (named != nullptr)
        cells[named->index * rows + position].add(row.series, row.time, row.value);
    });

    std::vector<DeviceTime> device_times(rows);
    if (std::ranges::any_of(view_->processes(), &read::Capture::has_measures,
                            &read::Process::capture)) {
      batches_->for_each<read::ScopeRow>([&](size_t position, const read::ScopeRow& row) {
        if (row.measured) device_times[position].add(*row.measured);
      });
    }

    for (auto device = device_times.begin(); const read::Step* step : batches_->steps()) {
      const read::Process* process = view_->processes()[step->process];
      const bool slowed =
          std::ranges::any_of(process->windows, [&](const read::OperatorWindow& window) {
            return window.slowed(step->start, step->end);
          });
      add_row(table, *view_, {process, step}, step->start,
              only_if(step->finished, step->duration()),
              only_if(step->gap != format::kUnknown, step->gap),
              step->thinned ? std::nullopt : device->total(), !step->thinned, slowed);
      ++device;
    }
    const read::Reduced* cell = cells.data();
    for (Column& column : std::span(table.columns).last(names_.in_order().size())) {
      for (const read::Reduced* const end = cell + rows; cell != end; ++cell) {
        if (column.type == integer) {
          column.add(only_if(cell->present(), to_integer(cell->value)));
        } else {
          column.add(only_if(cell->present(), cell->value));
        }
      }
    }
    return true;
  }

  [[nodiscard]] double progress() const override { return batches_->progress(); }

 private:
  void add_column(const format::Series& series) {
    if (names_.find(series) != nullptr) return;
    if (names_.in_order().size() < kMostValueColumns) {
      names_.add(series);
    } else {
      overflowed_ = true;
    }
  }

  SeriesNames names_;
  bool overflowed_ = false;
  const read::RankView* view_ = nullptr;
  std::optional<StepBatches> batches_;
};

class MetricRows : public RowSource {
 public:
  [[nodiscard]] Table empty() const override {
    return keyed_table({{"name", text}, {"value", real}, {"unit", text}, {"time_ns", integer}});
  }

  void start(const read::RankView& view, bool whole) override {
    view_ = &view;
    whole_ = whole;
    next_part_ = view.wants(nullptr) ? 0 : view.parts().size();
    batches_.emplace(view, kCellsAtOnce / 64);
  }

  bool append_next(Table& table) override {
    std::vector<read::ValueRow> rows;
    if (!read_more(rows)) return false;
    while (whole_ && read_more(rows)) {
    }
    std::ranges::stable_sort(rows, {}, &read::Row::time);
    for (const read::ValueRow& row : rows) {
      add_row(table, *view_, row, row.series.name, row.value, unless_empty(row.series.unit),
              row.time);
    }
    return true;
  }

  [[nodiscard]] double progress() const override {
    return (view_->share_before(next_part_) + 3 * batches_->progress()) / 4;
  }

 private:
  // First the values that are in no step, each a row of its own.
  bool read_more(std::vector<read::ValueRow>& rows) {
    if (next_part_ < view_->parts().size()) {
      std::vector<read::ValueRow> all;
      read::read_rows(*view_, next_part_++, all);
      std::ranges::copy_if(all, std::back_inserter(rows), [](const read::ValueRow& row) {
        return row.step == nullptr && !row.series.is_counter();
      });
      return true;
    }
    if (!batches_->next()) return false;
    reduce_batch(rows);
    return true;
  }

  void reduce_batch(std::vector<read::ValueRow>& rows) const {
    using Key = std::tuple<const read::Process*, std::string_view, format::SeriesKind>;
    std::vector<std::map<Key, size_t>> places(batches_->steps().size());
    batches_->for_each<read::ValueRow>([&](size_t position, const read::ValueRow& row) {
      if (row.series.is_counter()) return;
      const auto [place, added] = places[position].try_emplace(
          {row.process, row.series.name, row.series.kind}, rows.size());
      if (added) {
        rows.push_back(row);
        return;
      }
      read::ValueRow& kept = rows[place->second];
      read::Reduced reduced{.value = kept.value, .time = kept.time};
      reduced.add(row.series, row.time, row.value);
      kept.value = reduced.value;
      kept.time = reduced.time;
      if (!row.series.unit.empty()) kept.series.unit = row.series.unit;
    });
  }

  const read::RankView* view_ = nullptr;
  bool whole_ = false;
  size_t next_part_ = 0;
  std::optional<StepBatches> batches_;
};

}  // namespace

std::vector<format::Series> step_columns(std::span<const read::Rank> ranks,
                                         const read::Selection& selection) {
  std::vector<format::Series> columns;
  SeriesNames seen;
  const auto note = [&](const format::Chunk& chunk) {
    for (const format::Series& series : chunk.series) {
      if (series.kind == format::SeriesKind::unknown || columns.size() > kMostValueColumns ||
          seen.find(series) != nullptr)
        continue;
      seen.add(series);
      columns.push_back(series);
    }
  };
  for (const read::Rank& rank : ranks) {
    for (const auto& [process, index, stacks] : read::RankView::parts_for(rank, selection)) {
      rank[process]->capture.with_chunk(index, note);
      rank[process]->capture.release_pages(index);
    }
  }
  return columns;
}

std::unique_ptr<RowSource> step_rows(std::span<const format::Series> columns) {
  return std::make_unique<StepRows>(columns);
}

std::unique_ptr<RowSource> metric_rows() { return std::make_unique<MetricRows>(); }

}  // namespace stepscope::tables
