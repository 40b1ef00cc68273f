#pragma once

#include <string>

#include "read/measures.hpp"

namespace stepscope::analyze {

// Of the calls of one scope whose memory was measured.
struct MemoryStats {
  int64_t calls = 0;
  int64_t delta = 0;  // summed
  int64_t peak = 0;   // the highest
  bool exact = true;
  std::string source;  // of that peak

  void merge(const MemoryStats& other) {
    if (other.calls == 0) return;
    if (calls == 0 || std::tie(other.peak, source) > std::tie(peak, other.source)) {
      peak = other.peak;
      source = other.source;
    }
    calls += other.calls;
    delta = format::wrapping_add(delta, other.delta);
    exact = exact && other.exact;
  }

  void add(const std::optional<format::MemoryUse>& use) {
    if (use) merge({1, use->delta, use->peak, use->exact, std::string(use->source)});
  }
};

// What was measured of one scope's calls beyond their host time.
struct MeasureStats {
  int64_t device_calls = 0;
  int64_t device_ns = 0;
  int64_t synced_calls = 0;
  MemoryStats host_memory;
  MemoryStats device_memory;

  [[nodiscard]] const MemoryStats& memory() const {
    return device_memory.calls > 0 ? device_memory : host_memory;
  }

  void add(const read::Measured& measured) {
    if (measured.device) {
      ++device_calls;
      device_ns = format::wrapping_add(device_ns, measured.device->duration);
    }
    synced_calls += measured.synced ? 1 : 0;
    host_memory.add(measured.host_memory);
    device_memory.add(measured.device_memory);
  }

  void merge(const MeasureStats& other) {
    device_calls += other.device_calls;
    device_ns = format::wrapping_add(device_ns, other.device_ns);
    synced_calls += other.synced_calls;
    host_memory.merge(other.host_memory);
    device_memory.merge(other.device_memory);
  }
};

}  // namespace stepscope::analyze
