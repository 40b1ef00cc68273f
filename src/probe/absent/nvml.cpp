// For a build without nvml.h.
#include "probe/gpus.hpp"

namespace stepscope::probe {

std::vector<Gpu> all_gpus(Sample& notes) {
  notes.unavailable["nvml"] = "this stepscope was built without NVML's header";
  return {};
}

Sources gpu_sources(std::span<const Gpu> /*gpus*/, bool /*in_bus_order*/, Sample& notes) {
  all_gpus(notes);
  return {};
}

}  // namespace stepscope::probe
