#pragma once

#include "view/sheet.hpp"

namespace stepscope::view {

// The attempt's rank with the most steps.
int64_t longest_rank(const read::Run& run, int64_t attempt, const read::Selection& selection);

// Each rank's own work in each step: its time less its waiting for the others.
class Heat {
 public:
  // The steps are those of `columns`, which must outlive it.
  Heat(const Sheet& columns, read::Selection selection);

  // After `columns` has been extended.
  void extend();

  // Along the rows of any sheet of the same steps. Where ranks share a band, the busiest shows.
  [[nodiscard]] std::string draw(const Sheet& sheet, Rows rows, size_t pixels,
                                 size_t most_bands) const;

 private:
  struct Cell {
    float sum = 0;
    float count = 0;
  };
  struct Line {
    std::vector<Cell> cells;
    size_t next_column = 0;
    bool waits_known = false;
  };

  void extend_line(Line& line, const read::Rank& rank) const;

  const Sheet& columns_;
  read::Selection selection_;
  size_t cell_width_ = 1;
  std::map<int64_t, Line> lines_;
};

}  // namespace stepscope::view
