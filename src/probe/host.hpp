#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "os/descriptor.hpp"

namespace stepscope::probe {

// What could not be read is absent. All but resident memory only grow.
struct HostCounters {
  std::optional<int64_t> rss_bytes;
  std::optional<int64_t> cpu_ns;
  std::optional<int64_t> run_queue_ns;  // of `thread`; the others are the process's
  std::optional<int64_t> minor_faults;
  std::optional<int64_t> major_faults;
  std::optional<int64_t> read_bytes;
  std::optional<int64_t> write_bytes;
  std::optional<int64_t> disk_read_bytes;
  std::optional<int64_t> disk_write_bytes;
  int64_t thread = 0;
};

// Keeps its files open, as opening costs more than reading.
class HostProbe {
 public:
  HostCounters read();

 private:
  std::string_view read_file(const os::Descriptor& file);

  os::Descriptor statm_;
  os::Descriptor io_;
  os::Descriptor schedstat_;
  int64_t thread_ = 0;
  int64_t own_reads_ = 0;
  std::array<char, 512> buffer_{};
};

}  // namespace stepscope::probe
