#include <gmock/gmock.h>

#include <fstream>

#include "probe/iokit.hpp"
#include "probe/machine.hpp"
#include "support.hpp"

namespace stepscope::test {
namespace {

using testing::HasSubstr;
using testing::IsSupersetOf;
using Readings = std::map<std::string, double>;

// A machine made of files.
class Probes : public RunTest {
 protected:
  void SetUp() override {
    RunTest::SetUp();
    sources_ = probe::machine_sources(files_.emplace(root));
  }

  void write(const std::string& path, std::string_view text) const {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }

  // Two seconds after the last.
  Readings read() {
    sample = {.now = sample.now + 2'000'000'000};
    for (probe::Source& source : sources_) source.read(sample);
    return readings();
  }

  [[nodiscard]] Readings readings() const {
    Readings found;
    for (const probe::Reading& reading : sample.readings) found[reading.name] = reading.value;
    return found;
  }

  probe::Sample sample;

 private:
  std::optional<probe::KernelFiles> files_;
  probe::Sources sources_;
};

TEST_F(Probes, WhatCannotBeReadIsMissingWithAReason) {
  EXPECT_EQ(read(), Readings());
  EXPECT_EQ(sample.unavailable.size(), 6U);
  EXPECT_EQ(sample.unavailable["machine_cpu"], "cannot read /proc/stat: No such file or directory");
}

TEST_F(Probes, TotalsBecomeSharesAndRates) {
  const auto network = [](int bytes) {
    std::string text = "Inter-|   Receive\n face |bytes\n    lo: 999999 1 0 0 0 0 0 0 999999 1\n";
    for (int card = 0; card < 400; ++card) {  // more than one read's worth
      text += "  eth" + std::to_string(card) + ":" + std::to_string(bytes) + " 1 0 0 0 0 0 0 " +
              std::to_string(2 * bytes) + " 1 0 0 0 0 0 0\n";
    }
    return text;
  };
  write("proc/stat", "cpu  100 0 100 100 0 0 0 0 50 0\ncpu0 1 2 3 4 5 6 7 8 9 10\n");
  write("proc/meminfo", "MemTotal:  100 kB\nMemFree: 1 kB\nMemAvailable:  30 kB\n");
  write("proc/vmstat", "pgpgin 10\npgpgout 10\n");
  write("proc/self/net/dev", network(10));
  EXPECT_EQ(read(), (Readings{{"machine_memory_used_bytes", 70 * 1024},
                              {"machine_memory_available_bytes", 30 * 1024}}));

  write("proc/stat", "cpu  140 0 110 120 10 0 0 20 90 0\n");
  write("proc/vmstat", "pgpgin 14\npgpgout 2\n");
  write("proc/self/net/dev", network(11));
  const Readings second = read();
  EXPECT_THAT(second, IsSupersetOf(Readings{{"machine_cpu_percent", 50},
                                            {"machine_io_wait_percent", 10},
                                            {"machine_steal_percent", 20},
                                            {"machine_disk_read_bytes_per_second", 2048},
                                            {"network_received_bytes_per_second", 200},
                                            {"network_sent_bytes_per_second", 400}}));
  EXPECT_FALSE(second.contains("machine_disk_write_bytes_per_second")) << "its total went back";
}

TEST_F(Probes, CgroupVersion2TakesTheTightestAncestor) {
  write("proc/self/cgroup", "0::/job/step/task\n");
  write("proc/self/mountinfo",
        "1 0 8:1 / / rw - ext4 /dev/a rw\n"
        "30 1 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n");
  write("cg/job/memory.max", "1000\n");
  write("cg/job/memory.current", "700\n");
  write("cg/job/step/memory.max", "2000\n");
  write("cg/job/step/cpu.max", "150000 100000\n");
  write("cg/job/step/cpu.stat", "usage_usec 5\nnr_throttled 1\nthrottled_usec 10\n");
  write("cg/job/step/task/memory.max", "max\n");
  write("cg/job/step/task/memory.current", "100\n");
  write("cg/job/step/task/cpu.max", "max 100000\n");
  write("cg/job/step/task/cpu.stat", "nr_throttled 0\nthrottled_usec 0\n");
  read();
  write("cg/job/step/cpu.stat", "usage_usec 9\nnr_throttled 4\nthrottled_usec 35\n");
  EXPECT_EQ(read(), (Readings{{"cgroup_memory_bytes", 700},
                              {"cgroup_memory_limit_bytes", 1000},
                              {"cgroup_cpu_limit_cores", 1.5},
                              {"cgroup_throttled_ns", 25'000},
                              {"cgroup_throttled_periods", 3}}));
}

TEST_F(Probes, CgroupVersion1InAContainerOnAHybridHost) {
  write("proc/self/cgroup",
        "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n0::/docker/a\n");
  write("proc/self/mountinfo",
        "29 1 0:25 / /cg/unified rw - cgroup2 cgroup2 rw\n"
        "30 1 0:26 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "31 1 0:27 /docker/a /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "32 1 0:28 /docker/a /cg/memory rw - cgroup cgroup rw,memory\n");
  write("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
  write("cg/memory/memory.usage_in_bytes", "300\n");
  write("cg/cpu/cpu.cfs_quota_us", "-1\n");
  write("cg/cpu/cpu.cfs_period_us", "100000\n");
  write("cg/cpu/cpu.stat", "nr_throttled 0\nthrottled_time 5\n");
  read();
  write("cg/cpu/cpu.stat", "nr_throttled 1\nthrottled_time 12\n");
  EXPECT_EQ(read(), (Readings{{"cgroup_memory_bytes", 300},
                              {"cgroup_throttled_ns", 7},
                              {"cgroup_throttled_periods", 1}}));

  write("cg/memory/memory.limit_in_bytes", "4096\n");
  write("cg/cpu/cpu.cfs_quota_us", "50000\n");
  sample.now += 60'000'000'000;
  EXPECT_THAT(read(), IsSupersetOf(Readings{{"cgroup_memory_limit_bytes", 4096},
                                            {"cgroup_cpu_limit_cores", 0.5}}));
}

TEST_F(Probes, AppleGpusAndDisksThroughIoKit) {
  const probe::IoKit kit(IOKIT_DOUBLE);
  probe::read_apple_gpus(kit, sample);
  EXPECT_EQ(readings(), (Readings{{"gpu0_utilization_percent", 37},
                                  {"gpu0_memory_used_bytes", 5e9},
                                  {"gpu1_utilization_percent", 37}}));
  EXPECT_EQ(sample.unavailable["gpu1_memory_used_bytes"], "IOKit does not report it");
  EXPECT_EQ(probe::disk_traffic(kit)->out, 37);
  EXPECT_EQ(probe::Library(IOKIT_DOUBLE).find<int()>("double_references")(), 0);

  probe::read_apple_gpus(probe::IoKit("/no/IOKit"), sample);
  EXPECT_THAT(sample.unavailable["gpu"], HasSubstr("/no/IOKit"));
}

}  // namespace
}  // namespace stepscope::test
