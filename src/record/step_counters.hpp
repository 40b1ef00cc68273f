#pragma once

#include <span>
#include <vector>

#include "journal/entries.hpp"
#include "probe/host.hpp"

namespace stepscope::record {

// Reads the host's counters at the ends of steps, in at most a thousandth of the time.
class StepCounters {
 public:
  // Takes the reading that the first step is compared with. `own_writes` is not the program's I/O.
  explicit StepCounters(int64_t own_writes);

  // Empty unless a reading was due.
  std::span<const journal::NamedValue> after_step(int64_t now, bool slow, int64_t own_writes);

  [[nodiscard]] std::optional<int64_t> rss_bytes() const { return previous_.rss_bytes; }

 private:
  probe::HostCounters read(int64_t own_writes);

  probe::KernelFiles files_;
  probe::HostCounters previous_;
  int64_t previous_time_;
  int64_t cores_;
  int64_t steps_ = 0;  // since the last reading
  int64_t all_steps_ = 0;
  int64_t due_ = 0;
  int64_t cost_ = 50'000;
  std::vector<journal::NamedValue> values_;
};

}  // namespace stepscope::record
