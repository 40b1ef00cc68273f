#include "python/record/call_names.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

namespace stepscope::python {
namespace {

// A program may compile functions without end.
constexpr size_t kMostFunctions = 16384;

// The rest are left for the program's own scopes.
constexpr uint32_t kMostSites = 8192;

bool has_prefix(std::string_view name, const std::vector<std::string>& prefixes) {
  return std::ranges::any_of(prefixes,
                             [&](const std::string& prefix) { return name.starts_with(prefix); });
}

std::string running_module() {
  PyObject* globals = PyEval_GetGlobals();
  PyObject* name = globals != nullptr ? PyDict_GetItemString(globals, "__name__") : nullptr;
  const std::string module = name != nullptr && PyUnicode_Check(name) ? to_string(name) : "";
  return module == "__mp_main__" ? "__main__" : module;  // what a spawned child calls the script
}

PyObject* name_of(PyObject* code, [[maybe_unused]] bool qualified) {
  const auto* fields = reinterpret_cast<PyCodeObject*>(code);
#if PY_VERSION_HEX >= 0x030b0000
  if (qualified) return fields->co_qualname;
#endif
  return fields->co_name;
}

}  // namespace

CallNames::Function CallNames::examine(PyObject* code) const {
  Function function{.code = Owned(Py_NewRef(code))};
  const std::string module = running_module();
  if (module == "stepscope" || module.starts_with("stepscope.")) {
    function.kind = Function::Kind::ours;
    return function;
  }
  std::string name =
      (module.empty() ? "" : module + ".") + to_string(name_of(code, !rules_.short_names));
  const std::string_view tried = rules_.short_names ? module : name;
  if (has_prefix(tried, rules_.exclude) ||
      (!rules_.include.empty() && !has_prefix(tried, rules_.include))) {
    return function;
  }
  function.kind = Function::Kind::wanted;
  function.name = std::move(name);
  static uint32_t highest_site = 0;
  if (highest_site < kMostSites) {
    const stepscope_scope_info info = describe(function);
    function.site = stepscope_site_register(&info);
    highest_site = std::max(highest_site, function.site);
  }
  return function;
}

const CallNames::Function& CallNames::look_up(PyObject* code) {
  if (!functions_.contains(code)) {
    if (functions_.size() >= kMostFunctions) {
      recent_ = {};
      // Freeing code may run a weak reference's callback, and so another thread.
      const auto forgotten = std::exchange(functions_, {});
    }
    functions_.try_emplace(code, examine(code));
  }
  return *(recent_[slot_of(code)] = &functions_.at(code));
}

}  // namespace stepscope::python
