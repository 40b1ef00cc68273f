#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <charconv>

#include "probe/host.hpp"

namespace stepscope::probe {
namespace {

std::optional<int64_t> number_after(std::string_view text, std::string_view label) {
  const size_t at = text.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  int64_t value = 0;
  const auto parsed =
      std::from_chars(text.data() + at + label.size(), text.data() + text.size(), value);
  return parsed.ec == std::errc() ? std::optional(value) : std::nullopt;
}

int64_t nanoseconds(const timeval& time) {
  return time.tv_sec * 1'000'000'000LL + time.tv_usec * 1'000LL;
}

}  // namespace

std::string_view HostProbe::read_file(const os::Descriptor& file) {
  const ssize_t size = file ? pread(file.get(), buffer_.data(), buffer_.size(), 0) : 0;
  if (size <= 0) return {};
  own_reads_ += size;
  return {buffer_.data(), static_cast<size_t>(size)};
}

HostCounters HostProbe::read() {
  HostCounters counters{.thread = gettid()};
  if (thread_ == 0) {
    statm_.open("/proc/self/statm", O_RDONLY);
    io_.open("/proc/self/io", O_RDONLY);
  }
  if (thread_ != counters.thread) schedstat_.open("/proc/thread-self/schedstat", O_RDONLY);
  thread_ = counters.thread;

  if (rusage usage{}; getrusage(RUSAGE_SELF, &usage) == 0) {
    counters.cpu_ns = nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime);
    counters.minor_faults = usage.ru_minflt;
    counters.major_faults = usage.ru_majflt;
  }
  if (const auto pages = number_after(read_file(statm_), " ")) {
    counters.rss_bytes = *pages * getpagesize();
  }
  counters.run_queue_ns = number_after(read_file(schedstat_), " ");

  const int64_t own_reads = own_reads_;
  const std::string_view io = read_file(io_);
  if (const auto bytes = number_after(io, "rchar: ")) counters.read_bytes = *bytes - own_reads;
  counters.write_bytes = number_after(io, "wchar: ");
  counters.disk_read_bytes = number_after(io, "\nread_bytes: ");
  counters.disk_write_bytes = number_after(io, "\nwrite_bytes: ");
  return counters;
}

}  // namespace stepscope::probe
