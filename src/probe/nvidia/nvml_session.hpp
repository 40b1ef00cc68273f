#pragma once

#include <nvml.h>

#include <memory>
#include <mutex>

#include "probe/gpus.hpp"
#include "probe/library.hpp"

namespace stepscope::probe {

// NVML, from one initialisation to its shutdown.
class Nvml {
 public:
  // Null, with the reason in `notes`, if it cannot be had.
  static std::shared_ptr<Nvml> open(Sample& notes);

  explicit Nvml(Library library) : library_(std::move(library)) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  // Drivers differ in which functions they have, so each is looked up at its first call.
  template <class Function, class... Arguments>
  nvmlReturn_t call(const char* name, Arguments... arguments) const {
    const std::shared_lock lock(driver_lock());
    void (*&known)() = functions_[name];
    if (known == nullptr) known = library_.find<void()>(name);
    auto* function = reinterpret_cast<Function*>(known);
    return function == nullptr ? NVML_ERROR_FUNCTION_NOT_FOUND : function(arguments...);
  }
  [[nodiscard]] std::string describe(nvmlReturn_t result) const;

  struct Device {
    nvmlDevice_t handle = nullptr;
    nvmlDevice_t board = nullptr;  // differs for a MIG instance
    std::string name;
    std::string uuid;
  };
  [[nodiscard]] unsigned count() const;

  // Returns why not, or nothing.
  std::string find(const std::string& id, bool in_bus_order, Device& device) const;

 private:
  nvmlReturn_t identify(nvmlDevice_t handle, Device& device) const;
  nvmlReturn_t by_index(unsigned index, Device& device) const;
  nvmlReturn_t by_uuid(const std::string& uuid, Device& device) const;
  nvmlReturn_t by_prefix(const std::string& prefix, Device& device) const;

  Library library_;
  bool initialised_ = false;
  mutable std::map<const char*, void (*)()> functions_;
};

// The header's declaration gives the type, and its full name the symbol.
#define STEPSCOPE_NVML(function, ...) call<decltype(function)>(#function __VA_OPT__(, ) __VA_ARGS__)

}  // namespace stepscope::probe
