// Apple's device registry. It is loaded by name, so no SDK is needed and any platform can test it.
#pragma once

#include <memory>

#include "probe/library.hpp"
#include "probe/machine.hpp"

namespace stepscope::probe {

class IoKit {
 public:
  // The library must bring CoreFoundation with it, as IOKit does.
  explicit IoKit(const char* path);

  // For each service of that class, the numbers under `keys` in its dictionary `property`.
  using Numbers = std::vector<std::optional<int64_t>>;
  [[nodiscard]] std::vector<Numbers> read(const char* service_class, const char* property,
                                          std::initializer_list<const char*> keys) const;

  // Empty if it is usable.
  [[nodiscard]] std::string problem() const;

 private:
  using Object = const void*;
  using Port = uint32_t;
  using Owned = std::unique_ptr<const void, void (*)(Object)>;

  [[nodiscard]] Owned text(const char* letters) const;
  [[nodiscard]] std::optional<int64_t> number_in(Object dictionary, const char* key) const;

  template <class Function>
  Function* need(const char* name) {
    Function* function = library_.find<Function>(name);
    if (function == nullptr) missing_ = name;
    return function;
  }

  Library library_;
  std::string missing_;
  Object (*matching_)(const char*);
  int (*services_)(Port, Object, Port*);
  Port (*next_)(Port);
  int (*release_port_)(Port);
  Object (*property_)(Port, Object, Object, uint32_t);
  Object (*make_text_)(Object, const char*, uint32_t);
  void (*release_)(Object);
  Object (*look_up_)(Object, Object);
  unsigned char (*get_number_)(Object, long, void*);
  unsigned long (*type_of_)(Object);
  unsigned long (*dictionary_type_)();
  unsigned long (*number_type_)();
};

void read_apple_gpus(const IoKit& kit, Sample& sample);
std::optional<machine::Traffic> disk_traffic(const IoKit& kit);

}  // namespace stepscope::probe
