#include "probe/iokit.hpp"

#include <mutex>

namespace stepscope::probe {

IoKit::IoKit(const char* path) : library_(path) {
  const auto bind = [&]<class Function>(Function*& function, const char* name) {
    function = need<Function>(name);
  };
  bind(matching_, "IOServiceMatching");
  bind(services_, "IOServiceGetMatchingServices");
  bind(next_, "IOIteratorNext");
  bind(release_port_, "IOObjectRelease");
  bind(property_, "IORegistryEntryCreateCFProperty");
  bind(make_text_, "CFStringCreateWithCString");
  bind(release_, "CFRelease");
  bind(look_up_, "CFDictionaryGetValue");
  bind(get_number_, "CFNumberGetValue");
  bind(type_of_, "CFGetTypeID");
  bind(dictionary_type_, "CFDictionaryGetTypeID");
  bind(number_type_, "CFNumberGetTypeID");
}

std::string IoKit::problem() const {
  if (!library_) return library_.problem();
  return missing_.empty() ? "" : "IOKit lacks " + missing_;
}

IoKit::Owned IoKit::text(const char* letters) const {
  constexpr uint32_t kUtf8 = 0x08000100;
  return {make_text_(nullptr, letters, kUtf8), release_};
}

std::optional<int64_t> IoKit::number_in(Object dictionary, const char* key) const {
  constexpr long kInt64 = 4;
  const Object number = look_up_(dictionary, text(key).get());
  int64_t value = 0;
  const bool valid = number != nullptr && type_of_(number) == number_type_() &&
                     get_number_(number, kInt64, &value) != 0;
  return valid ? std::optional(value) : std::nullopt;
}

std::vector<IoKit::Numbers> IoKit::read(const char* service_class, const char* property,
                                        std::initializer_list<const char*> keys) const {
  const std::shared_lock lock(driver_lock());
  std::vector<Numbers> found;
  Port iterator = 0;
  // The call releases the dictionary that it is given.
  if (!problem().empty() || services_(0, matching_(service_class), &iterator) != 0) return found;
  for (Port service = 0; iterator != 0 && (service = next_(iterator)) != 0;
       release_port_(service)) {
    const Owned dictionary(property_(service, text(property).get(), nullptr, 0), release_);
    if (!dictionary || type_of_(dictionary.get()) != dictionary_type_()) continue;
    Numbers& numbers = found.emplace_back();
    for (const char* key : keys) numbers.push_back(number_in(dictionary.get(), key));
  }
  if (iterator != 0) release_port_(iterator);
  return found;
}

// The keys are not documented, and virtual machines lack them.
void read_apple_gpus(const IoKit& kit, Sample& sample) {
  const auto gpus = kit.read("IOAccelerator", "PerformanceStatistics",
                             {"Device Utilization %", "In use system memory"});
  if (gpus.empty()) {
    sample.unavailable["gpu"] = kit.problem().empty() ? "IOKit lists no GPU" : kit.problem();
  }
  for (size_t index = 0; index < gpus.size(); ++index) {
    const std::string prefix = "gpu" + std::to_string(index);
    const auto add = [&](const std::string& name, const char* unit, std::optional<int64_t> value) {
      sample.level(name, unit, value);
      if (!value) sample.unavailable[name] = "IOKit does not report it";
    };
    sample.devices[prefix] = "Apple GPU";
    add(prefix + "_utilization_percent", "%", gpus[index][0]);
    add(prefix + "_memory_used_bytes", "B", gpus[index][1]);
  }
}

std::optional<machine::Traffic> disk_traffic(const IoKit& kit) {
  std::optional<machine::Traffic> traffic;
  for (const auto& disk :
       kit.read("IOBlockStorageDriver", "Statistics", {"Bytes (Read)", "Bytes (Write)"})) {
    if (!disk[0] || !disk[1]) continue;
    const machine::Traffic before = traffic.value_or(machine::Traffic());
    traffic = {before.in + *disk[0], before.out + *disk[1]};
  }
  return traffic;
}

}  // namespace stepscope::probe
