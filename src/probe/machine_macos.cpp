#include <ifaddrs.h>
#include <mach/mach.h>
#include <net/if.h>
#include <sys/socket.h>
#include <sys/sysctl.h>

#include "probe/iokit.hpp"
#include "probe/machine.hpp"

namespace stepscope::probe::machine {
namespace {

template <class Info>
bool host_info(host_flavor_t flavor, Info& info) {
  const host_t host = mach_host_self();
  mach_msg_type_number_t count = sizeof info / sizeof(integer_t);
  const kern_return_t result =
      host_statistics64(host, flavor, reinterpret_cast<host_info64_t>(&info), &count);
  mach_port_deallocate(mach_task_self(), host);
  return result == KERN_SUCCESS;
}

template <class Value>
bool system_value(const char* name, Value& value) {
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0;
}

const IoKit& iokit() {
  static const IoKit kit("/System/Library/Frameworks/IOKit.framework/IOKit");
  return kit;
}

}  // namespace

std::optional<CpuTimes> cpu_times(KernelFiles& /*files*/) {
  host_cpu_load_info_data_t load{};
  if (!host_info(HOST_CPU_LOAD_INFO, load)) return std::nullopt;
  CpuTimes times;
  for (const natural_t ticks : load.cpu_ticks) times.total += ticks;
  times.busy = times.total - load.cpu_ticks[CPU_STATE_IDLE];
  return times;
}

std::optional<Memory> memory(KernelFiles& /*files*/) {
  Memory memory;
  vm_statistics64_data_t pages{};
  if (!system_value("hw.memsize", memory.total) || !host_info(HOST_VM_INFO64, pages)) {
    return std::nullopt;
  }
  memory.available = (int64_t{pages.free_count} + pages.inactive_count) *
                     static_cast<int64_t>(vm_kernel_page_size);
  if (xsw_usage swap{}; system_value("vm.swapusage", swap)) {
    memory.swap_used = static_cast<int64_t>(swap.xsu_used);
  }
  return memory;
}

std::optional<Traffic> disk(KernelFiles& /*files*/) { return disk_traffic(iokit()); }

// The counts wrap at 32 bits, and the rate across a wrap is left out.
std::optional<Traffic> network(KernelFiles& /*files*/) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return std::nullopt;
  Traffic traffic;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_LINK ||
        entry->ifa_data == nullptr || (entry->ifa_flags & IFF_LOOPBACK) != 0) {
      continue;
    }
    traffic.in += static_cast<const if_data*>(entry->ifa_data)->ifi_ibytes;
    traffic.out += static_cast<const if_data*>(entry->ifa_data)->ifi_obytes;
  }
  freeifaddrs(first);
  return traffic;
}

Source own_source(KernelFiles& /*files*/) {
  return {"gpu", [](Sample& sample) { read_apple_gpus(iokit(), sample); }};
}

}  // namespace stepscope::probe::machine
