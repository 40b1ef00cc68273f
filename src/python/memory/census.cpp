#include "python/memory/census.hpp"

#include <utility>

#include "os/process.hpp"
#include "python/memory/names.hpp"
#include "python/record/frame_layout.hpp"

namespace stepscope::python {
namespace {

constexpr int64_t kLongestWalk = 800'000'000;

// It calls walk_heap(), which leaves its result here.
PyObject* census_helper = nullptr;
struct Walked {
  const watch::Inventory* before;
  watch::Inventory inventory;
  format::Census census;
  int64_t objects = 0;
};
thread_local Walked* walked = nullptr;

PyObject* set_census_helper(PyObject* /*module*/, PyObject* helper) {
  Py_XSETREF(census_helper, Py_NewRef(helper));
  Py_RETURN_NONE;
}

PyObject* frame_variables(PyObject* /*module*/, PyObject* frame) {
  return std::string_view(Py_TYPE(frame)->tp_name) == "frame"
             ? variables_of(frame)
             : PyErr_Format(PyExc_TypeError, "not a frame");
}

// The code of the functions that the walk has met so far.
Owned code_of_functions(const Walk& walk) {
  Owned codes(PyList_New(0));
  for (const Walk::Node& node : walk.nodes) {
    if (codes && PyFunction_Check(node.object) &&
        PyList_Append(codes.get(), PyFunction_GET_CODE(node.object)) != 0)
      return nullptr;
  }
  return codes;
}

bool add_roots(Walk& walk, PyObject* roots, std::unordered_map<uint32_t, std::string>& prefixes) {
  for (Py_ssize_t index = 0; index < PyList_GET_SIZE(roots); ++index) {
    PyObject* prefix = nullptr;
    PyObject* variables = nullptr;
    if (!PyArg_ParseTuple(PyList_GET_ITEM(roots, index), "UO!", &prefix, &PyDict_Type, &variables))
      return false;
    prefixes[static_cast<uint32_t>(walk.nodes.size())] = to_string(prefix);
    walk.add_root(variables);
  }
  return true;
}

bool survey(Walk& walk, PyObject* args) {
  PyObject* own = nullptr;
  PyObject* others = nullptr;
  PyObject* barriers = nullptr;
  PyObject* reader_for = nullptr;
  PyObject* line_of = nullptr;
  long long objects = 0;
  if (PyArg_ParseTuple(args, "OO!O!O!OL", &reader_for, &PyList_Type, &own, &PyList_Type, &others,
                       &PyList_Type, &barriers, &line_of, &objects) == 0)
    return false;
  for (Py_ssize_t index = 0; index < PyList_GET_SIZE(barriers); ++index)
    walk.keep_out(PyList_GET_ITEM(barriers, index));
  std::unordered_map<uint32_t, std::string> prefixes;
  if (!add_roots(walk, own, prefixes) || !walk.run()) return false;
  const Owned codes = code_of_functions(walk);
  if (!codes || !add_roots(walk, others, prefixes) || !walk.run()) return false;
  walk.sum_up();
  walked->objects = objects;
  walked->inventory = name_large_nodes(walk, prefixes);
  format::Census& census = walked->census;
  census.complete = walk.complete;
  census.largest = watch::largest_holders(walked->inventory);
  census.growing = watch::growing_holders(*walked->before, walked->inventory);
  for (format::Holder& holder : census.growing) {
    const std::string& name = holder.example.empty() ? holder.name : holder.example;
    const Owned text(PyUnicode_DecodeUTF8(name.data(), std::ssize(name), "replace"));
    const Owned line(text ? PyObject_CallFunctionObjArgs(line_of, text.get(), codes.get(), nullptr)
                          : nullptr);
    if (!line) return false;
    holder.where = to_string(line.get());
  }
  return true;
}

PyObject* walk_heap(PyObject* /*module*/, PyObject* args) {
  if (walked == nullptr || PyTuple_GET_SIZE(args) == 0) Py_RETURN_NONE;
  Walk walk(PyTuple_GET_ITEM(args, 0), os::monotonic_ns() + kLongestWalk);
  bool fine = false;
  try {
    fine = survey(walk, args);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  walk.release();
  return fine ? Py_NewRef(Py_True) : nullptr;
}

// For the moment at which a device runs out.
PyObject* largest_on_devices(PyObject* /*module*/, PyObject* /*unused*/) {
  const std::optional<format::Census> census = Censuses().take();
  Owned holders(PyErr_Occurred() == nullptr ? PyList_New(0) : nullptr);
  for (size_t index = 0; holders && census && index < census->largest.size(); ++index) {
    const format::Holder& holder = census->largest[index];
    if (holder.size.device <= 0) continue;
    const Owned entry(
        Py_BuildValue("{s:N,s:L}", "holder",
                      PyUnicode_DecodeUTF8(holder.name.data(), std::ssize(holder.name), "replace"),
                      "bytes", static_cast<long long>(holder.size.device)));
    if (!entry || PyList_Append(holders.get(), entry.get()) != 0) return nullptr;
  }
  return holders.release();
}

PyObject* held_memory(PyObject* /*module*/, PyObject* /*unused*/) {
  const stepscope_held memory = stepscope_host_held_memory(0);
  return Py_BuildValue("LL", static_cast<long long>(memory.resident),
                       static_cast<long long>(memory.heap_free));
}

std::array<PyMethodDef, 6> census_functions{{
    {"set_census_helper", set_census_helper, METH_O, nullptr},
    {"frame_variables", frame_variables, METH_O, nullptr},
    {"walk_heap", walk_heap, METH_VARARGS, nullptr},
    {"largest_on_devices", largest_on_devices, METH_NOARGS, nullptr},
    {"held_memory", held_memory, METH_NOARGS, nullptr},
}};

}  // namespace

// A collection would run the program's finalizers, and a tracer its own code.
std::optional<format::Census> Censuses::take(PyObject* dataset) {
  if (census_helper == nullptr || walked != nullptr) return std::nullopt;
  const int64_t began = os::monotonic_ns();
  Walked result{&inventory_};
  walked = &result;
  const bool collects = PyGC_Disable() != 0;
#if PY_MINOR_VERSION >= 11
  PyThreadState_EnterTracing(PyThreadState_Get());
#endif
  const bool taken = Owned(PyObject_CallOneArg(census_helper, dataset)).get() == Py_True;
#if PY_MINOR_VERSION >= 11
  PyThreadState_LeaveTracing(PyThreadState_Get());
#endif
  if (collects) PyGC_Enable();
  walked = nullptr;
  if (!taken) return std::nullopt;
  const int64_t earlier = std::exchange(objects_, result.objects);
  if (!collects && count_ > 0) result.census.uncollected = objects_ - earlier;
  inventory_ = std::move(result.inventory);
  result.census.number = count_++;
  result.census.time = os::wall_ns();
  result.census.duration = os::monotonic_ns() - began;
  return std::move(result.census);
}

// The first two stay, as later ones may have been cut short.
void store_census(std::string_view prefix, const format::Census& census) {
  const int64_t slot =
      census.number < 2 ? census.number : 2 + (census.number - 2) % (format::kKeptCensuses - 2);
  const std::string key = std::string(prefix) + std::to_string(slot);
  const std::string text = format::spell_census(census);
  stepscope_host_property({key.data(), key.size()}, {text.data(), text.size()});
}

bool add_census(PyObject* module) {
  return PyModule_AddFunctions(module, census_functions.data()) == 0;
}

}  // namespace stepscope::python
