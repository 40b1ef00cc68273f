#include "probe/gpus.hpp"

#include <cstdlib>

namespace stepscope::probe {

GpuChoice GpuChoice::from_environment() {
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  GpuChoice choice{.in_bus_order = order != nullptr && std::string_view(order) == "PCI_BUS_ID"};
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return choice;
  std::vector<Gpu>& visible = choice.visible.emplace();
  for (std::string rest = std::string(list) + ","; !rest.empty();
       rest.erase(0, rest.find(',') + 1)) {
    std::string id = rest.substr(0, rest.find(','));
    std::erase(id, ' ');
    const bool index =
        !id.empty() && id.size() < 5 && id.find_first_not_of("0123456789") == std::string::npos;
    if (!index && !id.starts_with("GPU-") && !id.starts_with("MIG-")) break;  // as CUDA does
    visible.push_back({static_cast<int>(visible.size()), id});
  }
  return choice;
}

}  // namespace stepscope::probe
