// What the operating system says of this process.
#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <optional>
#include <string>

#include "probe/kernel_files.hpp"

namespace stepscope::probe {

// What could not be read is absent. All but resident memory only grow.
struct HostCounters {
  std::optional<int64_t> rss_bytes;
  std::optional<int64_t> cpu_ns;
  std::optional<int64_t> run_queue_ns;  // these two are of `thread`, the others the process's
  std::optional<int64_t> thread_cpu_ns;
  std::optional<int64_t> system_cpu_ns;
  std::optional<int64_t> minor_faults;
  std::optional<int64_t> major_faults;
  std::optional<int64_t> read_bytes;
  std::optional<int64_t> write_bytes;
  std::optional<int64_t> disk_read_bytes;
  std::optional<int64_t> disk_write_bytes;
  int64_t thread = 0;
};

// Without the thread's.
HostCounters read_process(KernelFiles& files);
HostCounters read_usage();
int64_t cpu_ns_of(const rusage& usage);

// `last_thread` is that of the previous reading through these files.
void add_thread(HostCounters& counters, KernelFiles& files, int64_t last_thread);

// The time of a fixed computation on this core. It follows the clock rate, and doubles while the
// core's other hardware thread is busy, which no counter of the kernel shows.
int64_t time_reference_work();

// How long the process's threads have waited for a CPU, of those that are alive.
std::optional<int64_t> run_queue_of_threads(KernelFiles& files);

// Each in bytes, and absent where it cannot be read.
struct HeldMemory {
  std::optional<int64_t> resident;
  std::optional<int64_t> own;        // resident or swapped, without the pages of files
  std::optional<int64_t> heap_free;  // which malloc keeps for later
  // Mapped for writing. Only where glibc's malloc is in use, as others map far ahead.
  std::optional<int64_t> mapped;
  std::optional<int64_t> unshared;  // dirty pages that no other process has
};

// It takes malloc's locks. `with_unshared` has the kernel look at every page.
HeldMemory read_held_memory(bool with_unshared);

struct MemoryLevel {
  int64_t current = 0;
  std::optional<int64_t> peak;  // since it was last reset
  bool never_rose = false;      // since the previous reading

  // What the same calls say of the process. Only resident memory has them.
  int64_t virtual_bytes = 0;
  int64_t cpu_ns = 0;
};

// Resident memory and its high-water mark.
class ResidentMemory {
 public:
  std::optional<MemoryLevel> read();

  // Lowers the mark to the level that was just read. Returns why not, or nothing.
  std::string reset_peak();

  // The kernel counts pages in batches.
  static constexpr int64_t kSlack = 1 << 20;

 private:
  KernelFiles files_;
  os::Descriptor reset_file_;
  [[maybe_unused]] int64_t faults_ = 0;
  [[maybe_unused]] int64_t current_ = 0;
  [[maybe_unused]] int64_t peak_ = 0;
  [[maybe_unused]] std::optional<int64_t> stale_peak_;     // what getrusage() remembers from before
  [[maybe_unused]] int64_t least_remembered_ = INT64_MAX;  // which that cannot exceed
};

}  // namespace stepscope::probe
