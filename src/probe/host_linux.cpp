#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "os/process.hpp"
#include "os/thread.hpp"
#include "probe/host.hpp"

namespace stepscope::probe {
namespace {

constexpr std::string_view kPagesPath = "/proc/self/statm";

std::optional<int64_t> resident_bytes(std::string_view page_counts) {
  const auto pages = number_after(page_counts, " ");
  return pages ? std::optional(*pages * getpagesize()) : std::nullopt;
}

}  // namespace

HostCounters read_process(KernelFiles& files) {
  HostCounters counters = read_usage();
  counters.rss_bytes = resident_bytes(files.read(kPagesPath));
  const int64_t own_reads = KernelFiles::bytes_read;
  const std::string_view io = files.read("/proc/self/io");
  if (const auto bytes = number_after(io, "rchar:")) counters.read_bytes = *bytes - own_reads;
  if (const auto bytes = number_after(io, "wchar:"))
    counters.write_bytes = *bytes - KernelFiles::bytes_written;
  counters.disk_read_bytes = number_after(io, "\nread_bytes:");
  counters.disk_write_bytes = number_after(io, "\nwrite_bytes:");
  return counters;
}

void add_thread(HostCounters& counters, KernelFiles& files, int64_t last_thread) {
  constexpr std::string_view kPath = "/proc/thread-self/schedstat";
  counters.thread = os::thread_id();
  if (counters.thread != last_thread) files.close(kPath);
  counters.run_queue_ns = number_after(files.read(kPath), " ");
  counters.thread_cpu_ns = os::thread_cpu_ns();
}

std::optional<int64_t> run_queue_of_threads(KernelFiles& files) {
  std::optional<int64_t> total;
  std::error_code error;
  for (std::filesystem::directory_iterator task("/proc/self/task", error), end;
       !error && task != end; task.increment(error)) {
    const auto waited = number_after(files.read_once((task->path() / "schedstat").native()), " ");
    if (waited) total = total.value_or(0) + *waited;
  }
  return total;
}

HeldMemory read_held_memory(bool with_unshared) {
  // As glibc's, which is looked up since older ones lack it.
  struct Heap {
    size_t arena, chunks, fast_chunks, mappings, mapped, unused, fast, used, free, top;
  };
  static auto* const read_heap = reinterpret_cast<Heap (*)()>(dlsym(RTLD_DEFAULT, "mallinfo2"));
  KernelFiles files;
  std::string_view text = files.read_once("/proc/self/status");
  const auto bytes = [&](std::string_view label) {
    const auto kilobytes = number_after(text, label);
    return kilobytes ? std::optional(*kilobytes * 1024) : std::nullopt;
  };
  HeldMemory memory{.resident = bytes("VmRSS:")};
  if (!memory.resident) return memory;
  const int64_t anonymous = bytes("RssAnon:").value_or(*memory.resident);
  const int64_t shared = bytes("RssShmem:").value_or(0);
  memory.own = anonymous + shared + bytes("VmSwap:").value_or(0);
  if (read_heap != nullptr) {
    const Heap heap = read_heap();
    memory.heap_free = heap.free;
    const bool is_in_use = std::cmp_greater(heap.arena + heap.mapped, anonymous / 4);
    if (const auto data = bytes("VmData:"); data && is_in_use) memory.mapped = *data + shared;
  }
  if (with_unshared) {
    text = files.read_once("/proc/self/smaps_rollup");
    memory.unshared = bytes("Private_Dirty:");
  }
  return memory;
}

std::optional<MemoryLevel> ResidentMemory::read() {
  const std::string_view page_counts = files_.read(kPagesPath);
  const auto current = resident_bytes(page_counts);
  rusage usage{};
  if (!current || getrusage(RUSAGE_SELF, &usage) != 0) return std::nullopt;
  current_ = *current;
  MemoryLevel level{.current = current_,
                    .virtual_bytes = number_after(page_counts).value_or(0) * getpagesize(),
                    .cpu_ns = cpu_ns_of(usage)};
  const int64_t faults = usage.ru_minflt + usage.ru_majflt;
  // Memory becomes resident by faults. Sandboxes may count none at all.
  const bool never_rose = std::exchange(faults_, faults) == faults && faults > 0;

  // getrusage() is the cheap way to the mark, but it also remembers the program before exec.
  const int64_t remembered = usage.ru_maxrss * 1024;
  least_remembered_ = std::min(least_remembered_, remembered);
  if (remembered > stale_peak_.value_or(least_remembered_)) {
    peak_ = remembered;
  } else if (remembered <= current_ + kSlack / 2) {  // and so the mark is no higher
    peak_ = remembered;
    stale_peak_ = 0;
  } else if (!never_rose) {
    const auto kilobytes = number_after(files_.read("/proc/self/status"), "VmHWM:");
    if (!kilobytes) return level;
    peak_ = *kilobytes * 1024;
    stale_peak_ = remembered > peak_ + kSlack ? remembered : 0;
  }
  level.peak = std::max(peak_, current_);
  level.never_rose = never_rose;
  return level;
}

std::string ResidentMemory::reset_peak() {
  // Opening costs more than all the rest. The program may have closed it and reused its number.
  const bool open = reset_file_.status() || reset_file_.open("/proc/self/clear_refs", O_WRONLY);
  if (!open || write(reset_file_.get(), "5", 1) != 1) {
    return "cannot write /proc/self/clear_refs: " + os::describe_error(errno);
  }
  ++KernelFiles::bytes_written;
  peak_ = current_;
  stale_peak_.reset();
  return "";
}

}  // namespace stepscope::probe
