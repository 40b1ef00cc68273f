#include "record/step_counters.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "os/process.hpp"

namespace stepscope::record {
namespace {

using format::SeriesKind;
using probe::HostCounters;

// The rest of the 0.1% is for storing what was read.
constexpr int64_t kPausePerCost = 1250;
// A loop whose steps are too short for a reading each gets fewer still, once it is well known.
constexpr int64_t kManyStepsInAReading = 4;
constexpr int64_t kStepsToKnow = 2048;
constexpr int64_t kRarerBy = 3;
constexpr int64_t kLongestRarePause = 150'000'000;  // in a longer one, a short wait is overlooked
constexpr int64_t kLongestPause = 1'000'000'000;

struct Total {
  std::optional<int64_t> HostCounters::* field;
  std::string_view name;
  std::string_view unit;
};

constexpr std::array<Total, 10> kTotals{{
    {&HostCounters::cpu_ns, "cpu_ns", "ns"},
    {&HostCounters::run_queue_ns, "run_queue_ns", "ns"},
    {&HostCounters::minor_faults, "minor_faults", ""},
    {&HostCounters::major_faults, "major_faults", ""},
    {&HostCounters::read_bytes, "read_bytes", "B"},
    {&HostCounters::write_bytes, "write_bytes", "B"},
    {&HostCounters::disk_read_bytes, "disk_read_bytes", "B"},
    {&HostCounters::disk_write_bytes, "disk_write_bytes", "B"},
    {&HostCounters::thread_cpu_ns, "thread_cpu_ns", "ns"},
    {&HostCounters::system_cpu_ns, "system_cpu_ns", "ns"},
}};

}  // namespace

// As for any interval, the time comes first. The thread may have to wait for a core amid the
// reading.
StepCounters::StepCounters(int64_t own_writes)
    : previous_time_(os::monotonic_ns()), cores_(sysconf(_SC_NPROCESSORS_ONLN)) {
  previous_ = read(own_writes);
}

HostCounters StepCounters::read(int64_t own_writes) {
  // The thread's first: a kernel that holds it back does so after a system call, and that wait
  // belongs to the next interval.
  HostCounters thread;
  probe::add_thread(thread, files_, previous_.thread);
  HostCounters counters = probe::read_process(files_);
  counters.thread = thread.thread;
  counters.run_queue_ns = thread.run_queue_ns;
  counters.thread_cpu_ns = thread.thread_cpu_ns;
  if (counters.write_bytes) *counters.write_bytes -= own_writes;
  return counters;
}

std::span<const journal::NamedValue> StepCounters::after_step(int64_t now, bool slow,
                                                              int64_t own_writes) {
  ++steps_;
  ++all_steps_;
  if (now < due_ && !slow) return {};

  HostCounters current = read(own_writes);
  values_.clear();
  const auto add = [&](std::string_view name, std::string_view unit, SeriesKind kind, int64_t n) {
    values_.push_back({{.name = name, .unit = unit, .kind = kind}, static_cast<double>(n)});
  };
  if (current.rss_bytes) add("rss_bytes", "B", SeriesKind::level, *current.rss_bytes);
  if (current.thread != previous_.thread) previous_.run_queue_ns = previous_.thread_cpu_ns = {};
  const int64_t interval = now - previous_time_;
  for (const auto& [field, name, unit] : kTotals) {
    const auto& before = previous_.*field;
    const auto& after = current.*field;
    if (!before || !after) continue;
    // A reading amid one of our own writes runs ahead, and the next would go back.
    int64_t change = std::max<int64_t>(*after - *before, 0);
    // The reading comes a little after `now`, and the kernel books other threads' time in ticks.
    // What does not fit in this interval is left for the next.
    const int64_t most = field == &HostCounters::cpu_ns ? interval * cores_ : interval;
    if (unit == "ns" && change > most) {
      change = most;
      current.*field = *before + most;
    }
    add(name, unit, SeriesKind::change, change);
  }
  add("reference_work_ns", "ns", SeriesKind::level, probe::time_reference_work());
  add("counter_window_ns", "ns", SeriesKind::change, interval);
  const int64_t steps = std::exchange(steps_, 0);
  add("counter_steps", "", SeriesKind::change, steps);
  previous_ = current;
  previous_time_ = now;

  // A reading that was preempted says little about the next one's cost.
  cost_ = std::min(os::monotonic_ns() - now, 2 * cost_ + 1);
  const int64_t pause = cost_ * kPausePerCost;
  const bool is_rarer =
      all_steps_ > kStepsToKnow && interval / steps * kManyStepsInAReading < pause;
  due_ = std::clamp(due_, now, now + kLongestPause) +
         std::max(pause, is_rarer ? std::min(kRarerBy * pause, kLongestRarePause) : 0);
  return values_;
}

}  // namespace stepscope::record
