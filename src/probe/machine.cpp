#include "probe/machine.hpp"

#include "probe/host.hpp"

namespace stepscope::probe {
namespace {

// `use` gets what `get` could read.
template <class Get, class Use>
Source source(const std::string& name, KernelFiles& files, Get get, Use use) {
  return {name, [=, &files](Sample& sample) mutable {
            if (const auto values = get(files)) {
              use(sample, *values);
            } else {
              sample.unavailable[name] =
                  files.problem().empty() ? "the system does not report it" : files.problem();
            }
          }};
}

struct CpuShares {
  void operator()(Sample& sample, const machine::CpuTimes& times) {
    constexpr int64_t kFewestTicks = 10;  // fewer give shares that are mostly rounding
    if (last && times.total >= last->total && times.total - last->total < kFewestTicks) return;
    const auto before = std::exchange(last, times);
    if (!before || times.total < before->total) return;
    const auto add = [&](const char* name, std::optional<int64_t> from, std::optional<int64_t> to) {
      if (!from || !to || *to < *from) return;
      sample.level(name, "%",
                   100 * static_cast<double>(*to - *from) /
                       static_cast<double>(times.total - before->total));
    };
    add("machine_cpu_percent", before->busy, times.busy);
    add("machine_io_wait_percent", before->io_wait, times.io_wait);
    add("machine_steal_percent", before->steal, times.steal);
  }
  std::optional<machine::CpuTimes> last;
};

void memory_levels(Sample& sample, const machine::Memory& memory) {
  sample.level("machine_memory_used_bytes", "B", memory.total - memory.available);
  sample.level("machine_memory_available_bytes", "B", memory.available);
  sample.level("machine_swap_used_bytes", "B", memory.swap_used);
}

auto rates(const std::string& in_name, const std::string& out_name) {
  return [=, in = Total(), out = Total()](Sample& sample, const machine::Traffic& traffic) mutable {
    sample.level(in_name + "_bytes_per_second", "B/s", in.per_second(traffic.in, sample.now));
    sample.level(out_name + "_bytes_per_second", "B/s", out.per_second(traffic.out, sample.now));
  };
}

}  // namespace

Source process_source(KernelFiles& files) {
  return {"process",
          [&files, cpu = Total(),
           disk = rates("process_disk_read", "process_disk_write")](Sample& sample) mutable {
            const HostCounters counters = read_process(files);
            sample.level("process_cpu_percent", "%",
                         scaled(cpu.per_second(counters.cpu_ns, sample.now), 1e-7));
            sample.level("process_rss_bytes", "B", counters.rss_bytes);
            if (!counters.rss_bytes) sample.unavailable["process_memory"] = files.problem();
            if (counters.disk_read_bytes && counters.disk_write_bytes) {
              disk(sample, {*counters.disk_read_bytes, *counters.disk_write_bytes});
            } else {
              sample.unavailable["process_disk"] = files.problem();
            }
          }};
}

Source threads_source(KernelFiles& files) {
  return {"threads", [&files, waited = Total()](Sample& sample) mutable {
            sample.change("process_run_queue_ns", "ns", waited.change(run_queue_of_threads(files)));
          }};
}

Sources machine_sources(KernelFiles& files) {
  return {source("machine_cpu", files, machine::cpu_times, CpuShares()),
          source("machine_memory", files, machine::memory, memory_levels),
          source("machine_disk", files, machine::disk,
                 rates("machine_disk_read", "machine_disk_write")),
          source("network", files, machine::network, rates("network_received", "network_sent")),
          machine::own_source(files)};
}

}  // namespace stepscope::probe
