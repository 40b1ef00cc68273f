// NVIDIA GPUs, through NVML.
#pragma once

#include <span>

#include "probe/sample.hpp"

namespace stepscope::probe {

struct Gpu {
  int ordinal = 0;  // as CUDA counts in this process
  // An item of CUDA_VISIBLE_DEVICES: an index, or a UUID that may be cut short.
  std::string id;
  bool operator==(const Gpu&) const = default;
};

// What the environment says, read once, as another thread may change it.
struct GpuChoice {
  static GpuChoice from_environment();

  std::optional<std::vector<Gpu>> visible;  // absent if all are
  bool in_bus_order = false;
};

// What cannot be found or read is noted in `notes`. NVML stays open as long as the sources do.
Sources gpu_sources(std::span<const Gpu> gpus, bool in_bus_order, Sample& notes);

// Of the machine, in NVML's order.
std::vector<Gpu> all_gpus(Sample& notes);

}  // namespace stepscope::probe
