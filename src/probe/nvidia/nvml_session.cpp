#include "probe/nvidia/nvml_session.hpp"

#include <array>

namespace stepscope::probe {

std::shared_ptr<Nvml> Nvml::open(Sample& notes) {
  std::shared_lock lock(driver_lock());
  Library library("libnvidia-ml.so.1");
  lock.unlock();
  if (!library) {
    notes.unavailable["nvml"] = "no NVIDIA driver: " + library.problem();
    return nullptr;
  }
  auto nvml = std::make_shared<Nvml>(std::move(library));
  const nvmlReturn_t result = nvml->STEPSCOPE_NVML(nvmlInit_v2);
  nvml->initialised_ = result == NVML_SUCCESS;
  if (nvml->initialised_) return nvml;
  notes.unavailable["nvml"] = nvml->describe(result);
  return nullptr;
}

Nvml::~Nvml() {
  if (initialised_) STEPSCOPE_NVML(nvmlShutdown);
}

std::string Nvml::describe(nvmlReturn_t result) const {
  switch (result) {
    case NVML_ERROR_NOT_SUPPORTED:
      return "this GPU does not report it";
    case NVML_ERROR_NO_PERMISSION:
      return "this user may not read it";
    case NVML_ERROR_NOT_FOUND:
      return "NVML knows no such GPU";
    case NVML_ERROR_DRIVER_NOT_LOADED:
      return "the NVIDIA driver is not loaded, or libnvidia-ml.so.1 is the toolkit's stub";
    case NVML_ERROR_FUNCTION_NOT_FOUND:
      return "the driver is too old for it";
    case NVML_ERROR_GPU_IS_LOST:
      return "the GPU is lost: it has fallen off the bus";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH:
      return "the driver's library and kernel module are of different versions";
    default:
      return "NVML error " + std::to_string(result);
  }
}

unsigned Nvml::count() const {
  unsigned count = 0;
  STEPSCOPE_NVML(nvmlDeviceGetCount_v2, &count);
  return count;
}

nvmlReturn_t Nvml::identify(nvmlDevice_t handle, Device& device) const {
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> uuid{};
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE> name{};
  STEPSCOPE_NVML(nvmlDeviceGetName, handle, name.data(), unsigned{name.size()});
  const nvmlReturn_t result =
      STEPSCOPE_NVML(nvmlDeviceGetUUID, handle, uuid.data(), unsigned{uuid.size()});
  device = {.handle = handle, .board = handle, .name = name.data(), .uuid = uuid.data()};
  if (device.uuid.starts_with("MIG-")) {
    STEPSCOPE_NVML(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, handle, &device.board);
  }
  return result;
}

nvmlReturn_t Nvml::by_index(unsigned index, Device& device) const {
  if (index >= count()) return NVML_ERROR_NOT_FOUND;
  nvmlDevice_t handle = nullptr;
  const nvmlReturn_t result = STEPSCOPE_NVML(nvmlDeviceGetHandleByIndex_v2, index, &handle);
  return result == NVML_SUCCESS ? identify(handle, device) : result;
}

nvmlReturn_t Nvml::by_uuid(const std::string& uuid, Device& device) const {
  nvmlDevice_t handle = nullptr;
  const nvmlReturn_t result = STEPSCOPE_NVML(nvmlDeviceGetHandleByUUID, uuid.c_str(), &handle);
  return result == NVML_SUCCESS ? identify(handle, device) : result;
}

// It must fit one alone.
nvmlReturn_t Nvml::by_prefix(const std::string& prefix, Device& device) const {
  int matches = 0;
  const auto consider = [&](const Device& candidate) {
    if (candidate.uuid.starts_with(prefix) && matches++ == 0) device = candidate;
  };
  for (unsigned index = 0; index < count(); ++index) {
    Device board;
    if (by_index(index, board) != NVML_SUCCESS) continue;
    consider(board);
    unsigned instances = 0;
    STEPSCOPE_NVML(nvmlDeviceGetMaxMigDeviceCount, board.handle, &instances);
    for (unsigned slot = 0; slot < instances; ++slot) {
      nvmlDevice_t handle = nullptr;
      Device instance;
      if (STEPSCOPE_NVML(nvmlDeviceGetMigDeviceHandleByIndex, board.handle, slot, &handle) ==
              NVML_SUCCESS &&
          identify(handle, instance) == NVML_SUCCESS) {
        consider(instance);
      }
    }
  }
  return matches == 1 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

std::string Nvml::find(const std::string& id, bool in_bus_order, Device& device) const {
  if (!id.starts_with("GPU-") && !id.starts_with("MIG-")) {
    const nvmlReturn_t result = by_index(static_cast<unsigned>(std::stoul(id)), device);
    if (result != NVML_SUCCESS) return describe(result);
    // CUDA counts the fastest first, and NVML by bus. They agree where all are alike.
    for (unsigned index = 0; !in_bus_order && index < count(); ++index) {
      if (Device other; by_index(index, other) == NVML_SUCCESS && other.name != device.name) {
        return "the GPUs differ, so an index names none before CUDA starts; or set "
               "CUDA_DEVICE_ORDER=PCI_BUS_ID";
      }
    }
    return "";
  }
  const nvmlReturn_t result = by_uuid(id, device);
  // CUDA does not say whether a UUID is that of a MIG instance.
  const bool found = result == NVML_SUCCESS ||
                     by_uuid("MIG" + id.substr(3), device) == NVML_SUCCESS ||
                     by_prefix(id, device) == NVML_SUCCESS;
  return found ? ""
               : describe(result == NVML_ERROR_INVALID_ARGUMENT ? NVML_ERROR_NOT_FOUND : result);
}

}  // namespace stepscope::probe
