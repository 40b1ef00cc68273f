#include "probe/host.hpp"

#include <sys/resource.h>

namespace stepscope::probe {

int64_t cpu_ns_of(const rusage& usage) {
  const auto nanoseconds = [](const timeval& time) {
    return time.tv_sec * 1'000'000'000LL + time.tv_usec * 1'000LL;
  };
  return nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime);
}

HostCounters read_usage() {
  rusage usage{};
  if (getrusage(RUSAGE_SELF, &usage) != 0) return {};
  return {
      .cpu_ns = cpu_ns_of(usage), .minor_faults = usage.ru_minflt, .major_faults = usage.ru_majflt};
}

}  // namespace stepscope::probe
