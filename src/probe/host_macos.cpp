#include <libproc.h>
#include <mach/mach.h>
#include <unistd.h>

#include "os/process.hpp"
#include "os/thread.hpp"
#include "probe/host.hpp"

namespace stepscope::probe {

HostCounters read_process(KernelFiles& /*files*/) {
  HostCounters counters = read_usage();
  rusage_info_v2 info{};
  if (proc_pid_rusage(getpid(), RUSAGE_INFO_V2, reinterpret_cast<rusage_info_t*>(&info)) == 0) {
    counters.rss_bytes = static_cast<int64_t>(info.ri_resident_size);
    counters.disk_read_bytes = static_cast<int64_t>(info.ri_diskio_bytesread);
    counters.disk_write_bytes = static_cast<int64_t>(info.ri_diskio_byteswritten);
  }
  return counters;
}

void add_thread(HostCounters& counters, KernelFiles& /*files*/, int64_t /*last_thread*/) {
  counters.thread = os::thread_id();
  counters.thread_cpu_ns = os::thread_cpu_ns();
}

std::optional<int64_t> run_queue_of_threads(KernelFiles& /*files*/) { return std::nullopt; }

HeldMemory read_held_memory(bool /*with_unshared*/) {
  KernelFiles files;
  const auto resident = read_process(files).rss_bytes;
  return {.resident = resident, .own = resident};
}

std::optional<MemoryLevel> ResidentMemory::read() {
  mach_task_basic_info info{};
  mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
  if (task_info(mach_task_self(), MACH_TASK_BASIC_INFO, reinterpret_cast<task_info_t>(&info),
                &count) != KERN_SUCCESS) {
    return std::nullopt;
  }
  return MemoryLevel{.current = static_cast<int64_t>(info.resident_size),
                     .peak = static_cast<int64_t>(info.resident_size_max),
                     .virtual_bytes = static_cast<int64_t>(info.virtual_size),
                     .cpu_ns = read_usage().cpu_ns.value_or(0)};
}

std::string ResidentMemory::reset_peak() { return "macOS cannot reset the resident peak"; }

}  // namespace stepscope::probe
