#include "probe/host.hpp"

#include <sys/resource.h>

namespace stepscope::probe {

HostCounters read_usage() {
  const auto nanoseconds = [](const timeval& time) {
    return time.tv_sec * 1'000'000'000LL + time.tv_usec * 1'000LL;
  };
  rusage usage{};
  if (getrusage(RUSAGE_SELF, &usage) != 0) return {};
  return {.cpu_ns = nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime),
          .minor_faults = usage.ru_minflt,
          .major_faults = usage.ru_majflt};
}

}  // namespace stepscope::probe
