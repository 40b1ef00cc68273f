// What was measured of scopes beyond their host time. It may be in a later chunk than they are.
#pragma once

#include <unordered_map>

#include "read/capture.hpp"

namespace stepscope::read {

struct Measured {
  bool wanted_device = false;
  bool synced = false;
  std::optional<format::DeviceInterval> device;
  std::optional<format::MemoryUse> host_memory;
  std::optional<format::MemoryUse> device_memory;  // of the device with the highest peak

  [[nodiscard]] const std::optional<format::MemoryUse>& memory() const {
    return device_memory ? device_memory : host_memory;
  }
};

// By scope id.
using Measures = std::unordered_map<uint64_t, Measured>;

// Of the scopes that are open at any time in that chunk.
Measures read_measures(const Capture& capture, size_t index, const format::Chunk& chunk);

}  // namespace stepscope::read
