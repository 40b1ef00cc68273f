// The tables whose rows are each whole in one chunk.
#include <array>
#include <ranges>

#include "base/parallel.hpp"
#include "read/frames.hpp"
#include "read/out_of_memory.hpp"
#include "tables/row_source.hpp"

namespace stepscope::tables {
namespace {

using enum Column::Type;

// Ids are per capture. The capture's index above them makes them unique in the run.
int64_t id_in_run(const read::Process& process, uint64_t id) {
  constexpr unsigned kIdBits = 42;
  return static_cast<int64_t>((static_cast<uint64_t>(process.index) << kIdBits) + id);
}

template <class Whole, class Part>
std::optional<Part> part_of(const std::optional<Whole>& whole, Part Whole::* part) {
  return whole ? std::optional(*whole.*part) : std::nullopt;
}

constexpr size_t kMeasureColumns = 13;

void add_measures(Table& table, const read::Measured& measured) {
  using format::DeviceInterval;
  using format::MemoryUse;
  const auto& device = measured.device;
  table.add(
      table.columns.size() - kMeasureColumns, part_of(device, &DeviceInterval::duration),
      part_of(device, &DeviceInterval::start), part_of(device, &DeviceInterval::uncertainty),
      device ? std::optional<int64_t>(device->device) : std::nullopt,
      device ? std::optional(static_cast<int64_t>(device->stream)) : std::nullopt, measured.synced,
      part_of(measured.memory(), &MemoryUse::delta), part_of(measured.memory(), &MemoryUse::peak),
      part_of(measured.memory(), &MemoryUse::exact), part_of(measured.memory(), &MemoryUse::source),
      part_of(measured.host_memory, &MemoryUse::delta),
      part_of(measured.host_memory, &MemoryUse::peak),
      part_of(measured.host_memory, &MemoryUse::exact));
}

void add(Table& table, const read::RankView& view, const read::ScopeRow& row) {
  const int64_t self = std::max<int64_t>(format::wrapping_sub(row.duration, row.child_ns), 0);
  add_row(table, view, row, id_in_run(*row.process, row.id),
          only_if(row.parent_id != 0, id_in_run(*row.process, row.parent_id)), row.thread,
          row.site.name, row.site.cat, row.depth, row.time, only_if(row.closed, row.duration),
          only_if(row.closed, self), unless_empty(row.site.args),
          only_if(row.site.flops != 0, row.site.flops),
          only_if(row.site.bytes != 0, row.site.bytes), id_in_run(*row.process, row.track));
  static constexpr read::Measured kNothing;
  add_measures(table, row.measured ? *row.measured : kNothing);
}

void add(Table& table, const read::RankView& view, const read::EventRow& row) {
  const std::string completed =
      row.name == read::kOutOfMemory ? read::args_with_open_scopes(view, row) : "";
  add_row(table, view, row, row.time, row.thread, row.name,
          unless_empty(completed.empty() ? row.args : completed));
}

void add(Table& table, const read::RankView& view, const read::ValueRow& row) {
  if (!row.series.is_counter()) return;
  add_row(table, view, row, row.time, row.series.name, row.value, unless_empty(row.series.unit));
}

std::string lines_of(const format::Stack& stack) {
  std::string frames;
  for (const format::Frame& frame : stack.frames | std::views::reverse) {
    frames.append(frames.empty() ? "" : "\n").append(frame.file);
    if (frame.line != 0) frames.append(":").append(std::to_string(frame.line));
    frames.append(" ").append(frame.function);
  }
  return frames;
}

struct LineRow : read::StackRow {};

void read_rows(const read::RankView& view, size_t part, std::vector<LineRow>& rows) {
  std::vector<read::StackRow> all;
  read::read_rows(view, part, all);
  for (read::StackRow& row : all) {
    if (row.stack.kind == format::StackKind::profile) rows.push_back({std::move(row)});
  }
}

void add(Table& table, const read::RankView& view, const LineRow& row) {
  const std::string_view cwd = row.process->text("cwd");
  const format::Frame& line = *read::telling_frame(row.stack);
  const format::Frame* called = read::called_frame(row.stack);
  const std::string calls = called != nullptr ? read::spell_frame(*called, cwd) : "";
  add_row(table, view, row, row.time, unless_empty(row.stack.thread), row.stack.duration,
          read::short_file(line.file, cwd), only_if(line.line != 0, int64_t{line.line}),
          line.function, unless_empty(calls), std::string_view(lines_of(row.stack)));
}

void add(Table& table, const read::RankView& view, const read::StackRow& row) {
  constexpr std::array<std::string_view, 4> kKinds{"sample", "dump", "call", "loop"};
  const auto kind = static_cast<size_t>(
      row.stack.kind == format::StackKind::worker_dump ? format::StackKind::dump : row.stack.kind);
  if (kind >= kKinds.size()) return;
  add_row(table, view, row, row.time, unless_empty(row.stack.thread), kKinds.at(kind),
          only_if(row.stack.kind == format::StackKind::sample, row.stack.duration),
          std::string_view(lines_of(row.stack)));
}

std::pair<int64_t, uint64_t> order_of(const read::ScopeRow* row) { return {row->time, row->id}; }
int64_t order_of(const read::Row* row) { return row->time; }

template <class RowType>
class ChunkRows : public RowSource {
 public:
  explicit ChunkRows(Table empty) : empty_(std::move(empty)) {}

  [[nodiscard]] Table empty() const override { return empty_; }

  void start(const read::RankView& view, bool whole) override {
    view_ = &view;
    next_part_ = 0;
    parts_at_once_ = whole ? view.parts().size() : 1;
  }

  bool append_next(Table& table) override {
    if (next_part_ == view_->parts().size()) return false;
    std::vector<std::vector<RowType>> by_part(parts_at_once_);
    base::parallel_for(by_part.size(), [&](size_t index, size_t /*worker*/) {
      read_rows(*view_, next_part_ + index, by_part[index]);
    });
    next_part_ += by_part.size();

    std::vector<const RowType*> sorted;
    for (const auto& rows : by_part) {
      for (const RowType& row : rows) sorted.push_back(&row);
    }
    std::ranges::stable_sort(sorted, {}, [](const RowType* row) { return order_of(row); });
    for (const RowType* row : sorted) add(table, *view_, *row);
    return true;
  }

  [[nodiscard]] double progress() const override { return view_->share_before(next_part_); }

 private:
  Table empty_;
  const read::RankView* view_ = nullptr;
  size_t next_part_ = 0;
  size_t parts_at_once_ = 1;
};

}  // namespace

std::unique_ptr<RowSource> scope_rows() {
  return std::make_unique<ChunkRows<read::ScopeRow>>(
      keyed_table({{"id", integer},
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
                   {"track", integer},
                   {"device_ns", integer},
                   {"device_start_ns", integer},
                   {"device_start_error_ns", integer},
                   {"device", integer},
                   {"stream", integer},
                   {"synced", boolean},
                   {"memory_delta", integer},
                   {"memory_peak", integer},
                   {"memory_peak_exact", boolean},
                   {"memory_source", text},
                   {"host_memory_delta", integer},
                   {"host_memory_peak", integer},
                   {"host_memory_peak_exact", boolean}}));
}

std::unique_ptr<RowSource> event_rows() {
  return std::make_unique<ChunkRows<read::EventRow>>(
      keyed_table({{"time_ns", integer}, {"thread", text}, {"name", text}, {"args", json}}));
}

std::unique_ptr<RowSource> sample_rows() {
  return std::make_unique<ChunkRows<read::ValueRow>>(
      keyed_table({{"time_ns", integer}, {"name", text}, {"value", real}, {"unit", text}}));
}

std::unique_ptr<RowSource> line_rows() {
  return std::make_unique<ChunkRows<LineRow>>(keyed_table({{"time_ns", integer},
                                                           {"thread", text},
                                                           {"duration_ns", integer},
                                                           {"file", text},
                                                           {"line", integer},
                                                           {"function", text},
                                                           {"calls", text},
                                                           {"frames", text}}));
}

std::unique_ptr<RowSource> stack_rows() {
  return std::make_unique<ChunkRows<read::StackRow>>(keyed_table({{"time_ns", integer},
                                                                  {"thread", text},
                                                                  {"kind", text},
                                                                  {"duration_ns", integer},
                                                                  {"frames", text}}));
}

}  // namespace stepscope::tables
