#pragma once

#include "read/run.hpp"

namespace stepscope::ranks {

// An attempt that took up the work of the one before.
struct Restart {
  int64_t attempt = 0;
  int64_t previous = 0;
  int64_t downtime_ns = 0;  // from the last step that one finished to the first that this one began
  std::string step_name;
  std::optional<int64_t> last_step;
  std::optional<int64_t> first_step;
  std::optional<int64_t> redone_steps;
};

// Of all the run's attempts. Those of a sweep, which end well and count from the start, are none.
std::vector<Restart> find_restarts(const read::Run& run);

// Of the ranks that the launcher said there were, those that left no capture.
std::vector<format::Range> missing_ranks(const read::Attempt& attempt);

}  // namespace stepscope::ranks
