#include "python/auto/phases.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "os/process.hpp"
#include "python/auto/stacks.hpp"
#include "python/auto/work.hpp"
#include "python/record/scopes.hpp"

namespace stepscope::python {
namespace {

constexpr std::array kNames{"data",     "forward",      "backward", "optimizer", "checkpoint",
                            "compiled", "graph_replay", "generate", "prefill",   "decode"};

std::array<PyObject*, kNames.size()> scopes{};
std::array<bool, kNames.size()> muted{};
bool entering_own = false;

bool is_text(PyObject* str, const char* text) {
  return is_given(str) && PyUnicode_CompareWithASCIIString(str, text) == 0;
}

PyObject* set_phase_scopes(PyObject* /*module*/, PyObject* by_name) {
  for (size_t phase = 0; phase < kNames.size(); ++phase) {
    // Earlier ones are kept, as a thread may be inside them.
    scopes.at(phase) = PyMapping_GetItemString(by_name, kNames.at(phase));
    if (scopes.at(phase) == nullptr) return nullptr;
    pin_site(scopes.at(phase));
  }
  Py_RETURN_NONE;
}

uint32_t register_collection(int generation) {
  const std::string args = "{\"generation\": " + std::to_string(generation) + "}";
  const stepscope_scope_info info{stepscope_str("gc"), stepscope_str("gc"),
                                  stepscope_str(args.c_str())};
  return stepscope_site_register(&info);
}

// Python itself collects only once its count of young objects has passed the threshold. From 3.12
// it does so a moment later, when some of them may be gone.
bool was_asked_for() {
  constexpr double kSurelyBelow = PY_MINOR_VERSION >= 12 ? 0.9 : 1;
  const auto young = [](const char* function) {
    PyObject* gc = PyDict_GetItemString(PyImport_GetModuleDict(), "gc");
    const Owned all(gc != nullptr ? PyObject_CallMethod(gc, function, nullptr) : nullptr);
    const Owned first(all ? PySequence_GetItem(all.get(), 0) : nullptr);
    const long count = first ? PyLong_AsLong(first.get()) : -1;
    PyErr_Clear();
    return count;
  };
  const long count = young("get_count");
  return PyGC_IsEnabled() == 0 ||
         (count >= 0 &&
          static_cast<double>(count) < kSurelyBelow * static_cast<double>(young("get_threshold")));
}

// It runs amid any allocation, so it runs no Python code. Collections never overlap.
PyObject* on_collection(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  constexpr int64_t kWorthAPlace = 2'000'000;
  static const std::array sites{register_collection(0), register_collection(1),
                                register_collection(2)};
  static bool is_explicit = false;
  static stepscope_token token = 0;
  static int64_t start = 0;
  if (count != 2 || !PyUnicode_Check(args[0]) || !PyDict_Check(args[1])) Py_RETURN_NONE;
  if (token != 0) {
    if (os::monotonic_ns() - start > kWorthAPlace) note_call(CallKind::collection);
    stepscope_scope_end(std::exchange(token, 0));
    if (is_explicit)
      record_amount(format::kExplicitCollections, static_cast<double>(os::monotonic_ns() - start));
  }
  // Any process collects, and that alone must not give it a capture.
  if (!auto_on() || !has_made_steps() || !is_text(args[0], "start")) Py_RETURN_NONE;
  PyObject* generation = PyDict_GetItemString(args[1], "generation");
  const long index =
      generation != nullptr && PyLong_Check(generation) ? PyLong_AsLong(generation) : 0;
  const long site = std::clamp(index, 0L, 2L);
  is_explicit = index >= 2 && was_asked_for();
  start = os::monotonic_ns();
  token = stepscope_site_begin(sites.at(static_cast<size_t>(site)));
  Py_RETURN_NONE;
}

PyObject* listen_to_edges(PyObject* /*module*/, PyObject* listener) {
  Py_XSETREF(edge_listener, is_given(listener) ? Py_NewRef(listener) : nullptr);
  Py_RETURN_NONE;
}

// Its step is kept: leaving out those at each doubling would hide a cost that comes every eighth.
PyObject* call_in_own_time(PyObject* /*module*/, PyObject* function) {
  const stepscope_token pause =
      stepscope_host_pause_begin({format::kOwnScope.data(), format::kOwnScope.size()});
  PyObject* result = PyObject_CallNoArgs(function);
  stepscope_host_pause_end(pause, 0);
  return result;
}

std::array<PyMethodDef, 5> phase_functions{{
    {"call_in_own_time", call_in_own_time, METH_O, nullptr},
    {"listen_to_edges", listen_to_edges, METH_O, nullptr},
    {"set_phase_scopes", set_phase_scopes, METH_O, nullptr},
    {"on_collection", as_method(on_collection), METH_FASTCALL, nullptr},
}};

}  // namespace

PyObject* edge_listener = nullptr;

PyObject* scope_of(Phase phase) {
  const auto index = static_cast<size_t>(phase);
  return muted.at(index) ? nullptr : scopes.at(index);
}

bool enter_own_scope(PyObject* scope) {
  if (scope == nullptr) return true;
  entering_own = true;
  const Owned entered(scope_enter(scope, false));
  entering_own = false;
  return entered != nullptr;
}

bool exit_own_scope(PyObject* scope, bool failed) {
  return scope == nullptr || Owned(scope_exit(scope, failed)) != nullptr;
}

void note_program_scope(PyObject* name, PyObject* cat) {
  if (entering_own) return;
  for (const Phase phase : {Phase::forward, Phase::backward, Phase::optimizer}) {
    const auto index = static_cast<size_t>(phase);
    if (is_text(name, kNames.at(index))) muted.at(index) = true;
  }
  // The diagnosis knows these two by their category.
  for (const Phase phase : {Phase::data, Phase::checkpoint}) {
    const auto index = static_cast<size_t>(phase);
    if (is_text(name, kNames.at(index)) && is_text(cat, kNames.at(index))) muted.at(index) = true;
  }
}

void unmute_phases() {
  muted = {};
  meet_scopes_again();
}

bool add_phases(PyObject* module) {
  return PyModule_AddFunctions(module, phase_functions.data()) == 0;
}

}  // namespace stepscope::python
