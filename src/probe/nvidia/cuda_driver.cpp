#include "probe/nvidia/cuda_driver.hpp"

#include <link.h>

#include <atomic>
#include <cstring>
#include <mutex>

#include "probe/cuda.hpp"

namespace stepscope::probe::cuda {
namespace {

constexpr const char* kName = "libcuda.so.1";

std::atomic<const Driver*> loaded = nullptr;
std::atomic<bool> seen_running = false;
std::atomic<bool> inherited = false;
std::atomic<unsigned long long> loads_searched = 0;

// dlopen() would search the library path each time that the answer is no.
const Driver* find_loaded() {
  struct Search {
    unsigned long long loads = 0;
    bool found = false;
  } search;
  const std::shared_lock lock(driver_lock());
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* data) {
        auto& search = *static_cast<Search*>(data);
        search.loads = info->dlpi_adds;
        search.found = std::strstr(info->dlpi_name, "libcuda.so") != nullptr;
        return search.found || search.loads == loads_searched ? 1 : 0;
      },
      &search);
  if (search.found) {
    const Driver driver(Library(kName, RTLD_NOLOAD));
    if (driver.missing == nullptr) return loaded = new Driver(driver);
  }
  loads_searched = search.loads;
  return nullptr;
}

std::string spell(const CUuuid& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (size_t index = 0; index < sizeof uuid.bytes; ++index) {
    if (index == 0 || (index >= 4 && index <= 10 && index % 2 == 0)) text += '-';
    const auto byte = static_cast<uint8_t>(uuid.bytes[index]);
    text.append({kDigits[byte / 16], kDigits[byte % 16]});
  }
  return text;
}

}  // namespace

Driver::Driver(const Library& library) {
  const auto need = [&]<class Function>(Function*& function, const char* name,
                                        const char* older_name = nullptr) {
    function = library.find<Function>(name, older_name);
    if (function == nullptr) missing = name;
  };
  need(context_id, "cuCtxGetId");
  need(stream_id, "cuStreamGetId");
  missing = nullptr;
  need(synchronize, "cuCtxSynchronize");
  need(error_string, "cuGetErrorString");
  need(version, "cuDriverGetVersion");
  need(device_count, "cuDeviceGetCount");
  need(device_uuid, "cuDeviceGetUuid_v2", "cuDeviceGetUuid");
  need(primary_state, "cuDevicePrimaryCtxGetState");
  need(retain_primary, "cuDevicePrimaryCtxRetain");
  need(release_primary, "cuDevicePrimaryCtxRelease_v2");
  need(current_context, "cuCtxGetCurrent");
  need(set_context, "cuCtxSetCurrent");
  need(current_device, "cuCtxGetDevice");
  need(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  need(create_stream, "cuStreamCreate");
  need(stream_context, "cuStreamGetCtx");
  need(is_capturing, "cuStreamIsCapturing");
  need(create_event, "cuEventCreate");
  need(record, "cuEventRecord");
  need(query, "cuEventQuery");
  need(elapsed, "cuEventElapsedTime_v2", "cuEventElapsedTime");
  need(allocate_pinned, "cuMemHostAlloc");
  need(copy_to_host, "cuMemcpyDtoHAsync_v2");
}

const Driver* Driver::running() {
  if (inherited) return nullptr;
  const Driver* driver = loaded;
  if (driver == nullptr) driver = find_loaded();
  int count = 0;  // the call fails before cuInit(), which makes it a passive test
  if (driver == nullptr || driver->device_count(&count) != CUDA_SUCCESS) return nullptr;
  seen_running.store(true, std::memory_order_relaxed);
  return driver;
}

void Driver::abandon_in_child() { inherited = seen_running.load(); }

const char* Driver::describe(CUresult result) const {
  const char* text = nullptr;
  return error_string(result, &text) == CUDA_SUCCESS && text != nullptr ? text
                                                                        : "a CUDA call failed";
}

// Retaining one that is not active would create it.
CUcontext Driver::primary_context(int device) const {
  unsigned flags = 0;
  int active = 0;
  CUcontext context = nullptr;
  if (primary_state(device, &flags, &active) != CUDA_SUCCESS || active == 0 ||
      retain_primary(&context, device) != CUDA_SUCCESS) {
    return nullptr;
  }
  release_primary(device);
  return context;
}

bool running() { return Driver::running() != nullptr; }

std::vector<Gpu> active_gpus() {
  std::vector<Gpu> gpus;
  const Driver* driver = Driver::running();
  int count = 0;
  if (driver != nullptr) driver->device_count(&count);
  for (int device = 0; device < count; ++device) {
    unsigned flags = 0;
    int active = 0;
    CUuuid uuid{};
    if (driver->primary_state(device, &flags, &active) == CUDA_SUCCESS && active != 0 &&
        driver->device_uuid(&uuid, device) == CUDA_SUCCESS) {
      gpus.push_back({device, spell(uuid)});
    }
  }
  return gpus;
}

void synchronize() {
  for (const Gpu& gpu : active_gpus()) {
    const Driver& driver = *Driver::running();
    const Current current(driver, driver.primary_context(gpu.ordinal));
    if (current.result() == CUDA_SUCCESS) driver.synchronize();
  }
}

std::pair<bool, std::string> describe_driver() {
  const Library library(kName);
  if (!library) return {false, "no NVIDIA driver: " + library.problem()};
  int version = 0;
  int count = 0;
  auto* get_version = library.find<decltype(cuDriverGetVersion)>("cuDriverGetVersion");
  const Driver driver(library);
  if ((get_version != nullptr && get_version(&version) == CUDA_ERROR_STUB_LIBRARY) ||
      (driver.device_count != nullptr && driver.device_count(&count) == CUDA_ERROR_STUB_LIBRARY)) {
    return {false, std::string(kName) + " is the toolkit's stub; take it off LD_LIBRARY_PATH"};
  }
  if (driver.missing != nullptr) {
    return {false, std::string("the driver is too old: it lacks ") + driver.missing};
  }
  return {true, "CUDA " + std::to_string(version / 1000) + "." +
                    std::to_string(version % 1000 / 10) + " driver"};
}

}  // namespace stepscope::probe::cuda
