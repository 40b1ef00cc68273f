#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "python/record/support.hpp"

namespace stepscope::python {

// Which functions a call trace wants, and what their scopes are called.
class CallNames {
 public:
  struct Rules {
    std::vector<std::string> include;
    std::vector<std::string> exclude;
    std::string cat;
    bool short_names = false;  // module.function, with the prefixes tried on the module alone
  };

  struct Function {
    enum class Kind : uint8_t { wanted, filtered, ours };
    Kind kind = Kind::filtered;
    uint32_t site = 0;
    std::string name;
    Owned code;  // so that no other takes its address
  };

  explicit CallNames(Rules rules) : rules_(std::move(rules)) {}

  // `code` is the running frame's. The result lasts until the next call.
  const Function& find(PyObject* code) {
    const Function* known = recent_[slot_of(code)];
    return known != nullptr && known->code.get() == code ? *known : look_up(code);
  }

  [[nodiscard]] stepscope_token begin(const Function& function) const {
    if (function.site != 0) return stepscope_site_begin(function.site);
    const stepscope_scope_info info = describe(function);
    return stepscope_scope_begin(&info);
  }

 private:
  static constexpr unsigned kSlotBits = 10;

  static size_t slot_of(const PyObject* code) {
    return (reinterpret_cast<uintptr_t>(code) * 0x9e3779b97f4a7c15) >> (64 - kSlotBits);
  }

  const Function& look_up(PyObject* code);
  [[nodiscard]] Function examine(PyObject* code) const;
  [[nodiscard]] stepscope_scope_info describe(const Function& function) const {
    return {.name = {function.name.data(), function.name.size()},
            .cat = {rules_.cat.data(), rules_.cat.size()}};
  }

  Rules rules_;
  std::unordered_map<const PyObject*, Function> functions_;
  std::array<const Function*, size_t{1} << kSlotBits> recent_{};
};

}  // namespace stepscope::python
