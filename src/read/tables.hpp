// The tables of docs/python.md.
#pragma once

#include <memory>

#include "read/run.hpp"
#include "read/table.hpp"

namespace stepscope::read {

// Each whole, ordered by attempt, rank and time.
Table steps_table(const Run& run, const Selection& selection);
Table scopes_table(const Run& run, const Selection& selection);
Table metrics_table(const Run& run, const Selection& selection);
Table events_table(const Run& run, const Selection& selection);
Table samples_table(const Run& run, const Selection& selection);
Table stacks_table(const Run& run, const Selection& selection);
Table operators_table(const Run& run, const Selection& selection);

// The metrics and counters that get columns in the steps table, in order.
std::vector<format::Series> step_columns(std::span<const Rank> ranks, const Selection& selection);

class RankView;
class RowSource;

// One of those tables, a piece at a time. The run must outlive it.
class TableStream {
 public:
  // With `whole_ranks`, a piece is a rank, and so in order. Throws ReadError for an unknown name.
  // `columns` are for steps, where the table is a part of a larger one.
  TableStream(const Run& run, Selection selection, std::string_view name, bool whole_ranks,
              std::optional<std::vector<format::Series>> columns = {});
  TableStream(const TableStream&) = delete;
  TableStream& operator=(const TableStream&) = delete;
  ~TableStream();

  // The columns, with no rows.
  [[nodiscard]] Table empty() const;

  // Appends the next piece, which may have no rows. False at the end.
  bool append_next(Table& table);
  [[nodiscard]] double progress() const;

 private:
  Selection selection_;
  std::vector<Rank> ranks_;
  size_t next_rank_ = 0;
  bool whole_ranks_;
  std::unique_ptr<RankView> view_;
  std::unique_ptr<RowSource> source_;
};

}  // namespace stepscope::read
