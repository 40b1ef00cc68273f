// What the diagnosis works on: a table of steps by scopes, and the readings beside it.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "model/timeline.hpp"
#include "read/rank_view.hpp"
#include "steptable/cells.hpp"

namespace stepscope::steptable {

enum class Role : uint8_t {
  untracked,
  gap,
  scope,
  data,
  gc,
  compile,
  checkpoint,
  collective,
  idle,
  device  // only in a loop by wall time
};

Role role_of(std::string_view category);
std::string_view category_of(Role role);  // empty unless a category gives it

// A path's self time. What is inside a scope with a known category is counted as that scope.
struct Column {
  std::string path;
  Role role = Role::scope;
  Cells ns;
  size_t parent = 0;      // a column; the first for an outermost scope
  std::string_view args;  // of its longest call
  float longest = 0;

  // Only in a loop by wall time, where `ns` is what the device was not busy for.
  Cells hidden;        // the host's own time beside that, without its waits for the device
  double starved = 0;  // the part of `ns`, in all, in which the device surely had nothing to do
  double paced = 0;    // the part in phases, in which it did what it was given at once

  int64_t in_gaps = 0;  // of the whole table's, the time that lay between steps

  [[nodiscard]] bool is_scope() const { return role != Role::untracked && role != Role::gap; }
  [[nodiscard]] bool is_backward() const {
    return role == Role::scope && path.ends_with("backward");
  }
  [[nodiscard]] float own(size_t row) const {
    return ns[row] + (hidden.size() > 0 ? hidden[row] : 0);
  }
  [[nodiscard]] Times own() const;
  [[nodiscard]] bool is_pause() const { return role >= Role::gc && role <= Role::checkpoint; }
};

struct Sample {
  const format::Stack* stack;
  size_t row;
  size_t column;
};

// The finished steps of one name in one process, each with the gap after it and without the steps
// inside it. A step's columns add up to its time.
struct Loop {
  static constexpr size_t kUntracked = 0;
  static constexpr size_t kGap = 1;

  std::string_view name;
  const read::Process* process = nullptr;
  bool thinned = false;  // these steps have no scopes; the others of the name are another loop
  std::vector<const read::Step*> steps;
  std::span<const format::Range> losses;  // the times of which the capture lacks something
  std::vector<format::Range> own_pauses;  // the times that stepscope took, as for a census
  std::deque<Column> columns;
  std::vector<Sample> samples;  // by row
  // The line profile's sums, by row. In a loop by wall time, those in which the device was idle.
  std::vector<Sample> profile;

  // These are empty where nothing was recorded.
  std::string_view work_unit;  // the program's own first, else what was found in its batches
  Times work;
  bool work_was_found = false;
  std::map<std::string_view, Cells> amounts;  // all work by its name, and not in a copy
  std::map<std::string_view, Cells> metrics;  // NaN in a step without a finite one
  Times others_gc;                            // collections on other threads, which hold the GIL

  // The same steps by wall time, where a device's lag is known. Its columns begin with this one's.
  std::shared_ptr<const Loop> by_wall;
  // Only in that.
  Times host_spans;
  Times lag;             // at the step's end
  Times waited;          // by the host, for the device
  Times starved;         // as in a column
  Times unsure;          // the host's time in which the device may have been busy too
  size_t unsettled = 0;  // last steps, which the device was not yet known to have done

  // Only among ranks, and not in a copy. The ends are the last in each step, or 0.
  std::vector<int64_t> collective_ends;
  std::vector<int64_t> backward_ends;
  Times collectives_on_device;  // less their time on the host

  [[nodiscard]] size_t size() const { return steps.size(); }
  [[nodiscard]] Times totals() const;  // without idle time
  [[nodiscard]] std::span<const Sample> samples_of(size_t row) const;
  [[nodiscard]] bool trains() const;
  // Its gaps are a wait for the next request.
  [[nodiscard]] bool serves() const;

  [[nodiscard]] const Loop& wall() const { return by_wall ? *by_wall : *this; }
  [[nodiscard]] bool is_by_wall() const { return !host_spans.empty(); }
  [[nodiscard]] Times device_time() const;
  [[nodiscard]] bool has_device() const;
  // It runs a device's work, but with no word of when. JAX's is all seen, once it is watched.
  [[nodiscard]] bool has_unseen_device() const;
  [[nodiscard]] bool device_shares_cores() const;

  // The row that is in progress at `time`, or was the last to be.
  [[nodiscard]] size_t row_at(int64_t time) const;
  // A copy, which this one must outlive.
  [[nodiscard]] Loop with_rows(const std::vector<bool>& kept) const;
};

struct Point {
  int64_t time;
  double value;
};
using Points = std::vector<Point>;

// A scope that was open when the capture ended.
struct OpenScope {
  uint64_t track;
  std::string_view name;
  Role role;
  int64_t start;
};

struct ProcessFacts {
  std::map<std::string_view, Points> counters;
  std::deque<format::Stack> stacks;
  std::vector<const format::Stack*> loop_places;
  std::vector<OpenScope> open_scopes;  // outermost first
  uint64_t scopes = 0;
  uint64_t values = 0;
  uint64_t lags = 0;
  uint64_t readings = 0;  // of the counters, at steps' ends

  [[nodiscard]] const Points& counter(std::string_view name) const;
  // The mean share of time in which its GPUs were busy, by the driver.
  [[nodiscard]] std::optional<double> utilization(format::Range times) const;
  // Where steps began on that track, as last noted before `time`; null if never.
  [[nodiscard]] const format::Stack* loop_place(uint64_t track, int64_t time) const;
};

// A thread whose device's lag is known.
struct DeviceTrack {
  struct Place {
    const Loop* loop = nullptr;  // null for time in no loop
    size_t column = 0;
  };
  std::vector<Place> places;
  model::Timeline timeline;
};

// It refers to the view, which must outlive it.
struct RankFacts {
  std::deque<Loop> loops;     // the one with the most time first
  double other_steps_ns = 0;  // with their gaps, of the steps that are in none of the loops
  std::map<const read::Process*, ProcessFacts> processes;
  std::vector<DeviceTrack> device_tracks;
  std::set<format::Series> recorded_nonfinite;  // a later record in its step may have replaced it
};

}  // namespace stepscope::steptable
