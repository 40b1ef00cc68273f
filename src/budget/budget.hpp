// Where all of a process's time went, from its start to its end.
#pragma once

#include "steptable/loop.hpp"

namespace stepscope::budget {

struct Part {
  std::string name;
  int64_t ns = 0;
};

struct Row {
  std::string name;
  int64_t ns = 0;
  std::vector<Part> parts;  // the largest first; they add up to it
};

struct Line {
  std::string where;
  int64_t ns = 0;
  std::string calls;
};

struct Budget {
  int64_t attempt = 0;
  int64_t wall = 0;
  int64_t loop = 0;
  std::vector<Row> rows;           // they add up to `wall`
  std::vector<Line> worker_lines;  // of its loaders' workers, while they were busy
  std::vector<Line> lines;
};

// The process with the most time in steps, or else the first that is no worker.
const read::Process& main_process(const read::RankView& view, const steptable::RankFacts& rank);

// From its first step to its last. Empty if it has none.
format::Range loop_times(const read::RankView& view, const read::Process& process);

// The main thread's sums of the line profile between two times.
std::vector<const format::Stack*> main_stacks(const steptable::ProcessFacts& facts,
                                              format::Range times);

// Of the rank's main process. A selection of steps has no start-up and no shut-down.
Budget make_budget(const read::RankView& view, const read::Selection& selection,
                   const steptable::RankFacts& rank);

}  // namespace stepscope::budget
