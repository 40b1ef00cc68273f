// The sampler's sources on the host. The files must outlive them.
#pragma once

#include "probe/kernel_files.hpp"
#include "probe/sample.hpp"

namespace stepscope::probe {

Source process_source(KernelFiles& files);
Source threads_source(KernelFiles& files);
Sources machine_sources(KernelFiles& files);

// What each platform provides for those.
namespace machine {

// In any one unit, summed over the cores.
struct CpuTimes {
  int64_t busy = 0;
  int64_t total = 0;
  std::optional<int64_t> io_wait;
  std::optional<int64_t> steal;
};

struct Memory {
  int64_t total = 0;
  int64_t available = 0;
  std::optional<int64_t> swap_used;
};

struct Traffic {
  int64_t in = 0;
  int64_t out = 0;
};

std::optional<CpuTimes> cpu_times(KernelFiles& files);
std::optional<Memory> memory(KernelFiles& files);
std::optional<Traffic> disk(KernelFiles& files);
std::optional<Traffic> network(KernelFiles& files);
Source own_source(KernelFiles& files);  // the cgroup, or the Apple GPU

}  // namespace machine
}  // namespace stepscope::probe
