#include "python/record/devices.hpp"

#include <string_view>

#include "python/record/automatic.hpp"

namespace stepscope::python {

bool frameworks_seen = false;
PyObject* profiler_is_tracing = nullptr;
int64_t device_counters_due = 0;

Owned call_devices(Hook hook, std::initializer_list<PyObject*> arguments) {
  static PyObject* hooks = nullptr;
  if (hooks == nullptr) {
    const Owned module(PyImport_ImportModule("stepscope.frameworks._devices"));
    if (module) hooks = PyObject_GetAttrString(module.get(), "HOOKS");
  }
  PyObject* function =
      hooks != nullptr ? PyTuple_GetItem(hooks, static_cast<Py_ssize_t>(hook)) : nullptr;
  if (function == nullptr) return nullptr;
  std::array<PyObject*, 4> given{};
  size_t count = 0;
  for (PyObject* argument : arguments) given.at(count++) = argument != nullptr ? argument : Py_None;
  return Owned(PyObject_Vectorcall(function, given.data(), count, nullptr));
}

bool profiler_traces() {
  if (profiler_is_tracing == nullptr) return false;
  const Owned answer(PyObject_CallNoArgs(profiler_is_tracing));
  if (!answer) PyErr_Clear();
  return answer.get() == Py_True;
}

namespace {

PyObject* watch_frameworks(PyObject* /*module*/, PyObject* args) {
  int seen = 0;
  PyObject* is_tracing = nullptr;
  if (PyArg_ParseTuple(args, "pO", &seen, &is_tracing) == 0) return nullptr;
  frameworks_seen = seen != 0;
  device_counters_due = 0;
  profiler_is_tracing = is_given(is_tracing) ? Py_NewRef(is_tracing) : nullptr;
  Py_RETURN_NONE;
}

PyObject* note_memory(PyObject* /*module*/, PyObject* args) {
  PyObject* source = nullptr;
  long long current = 0;
  long long peak = 0;
  int then_reset = 0;
  if (PyArg_ParseTuple(args, "ULLp", &source, &current, &peak, &then_reset) == 0) return nullptr;
  stepscope_host_note_memory(Text(source), current, peak, then_reset);
  Py_RETURN_NONE;
}

PyObject* erased_peak(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyLong_FromLongLong(stepscope_host_erased_peak());
}

PyObject* cuda_running(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(stepscope_host_cuda_running());
}

PyObject* add_value(PyObject* /*module*/, PyObject* args) {
  PyObject* name = nullptr;
  PyObject* unit = nullptr;
  int kind = 0;
  double value = 0;
  if (PyArg_ParseTuple(args, "UUid", &name, &unit, &kind, &value) == 0) return nullptr;
  stepscope_host_value(Text(name), Text(unit), kind, value);
  if (const std::string counter = to_string(name); counter.ends_with("_allocated_bytes"))
    memory_listeners.note_device_level(counter, value);
  Py_RETURN_NONE;
}

PyObject* late_value(PyObject* /*module*/, PyObject* args) {
  PyObject* name = nullptr;
  PyObject* unit = nullptr;
  int kind = 0;
  if (PyArg_ParseTuple(args, "UUi", &name, &unit, &kind) == 0) return nullptr;
  return PyLong_FromUnsignedLongLong(stepscope_host_late_value(Text(name), Text(unit), kind));
}

PyObject* give_value(PyObject* /*module*/, PyObject* args) {
  unsigned long long token = 0;
  double value = 0;
  if (PyArg_ParseTuple(args, "K|d", &token, &value) == 0) return nullptr;
  stepscope_host_give_value(token, PyTuple_GET_SIZE(args) > 1 ? &value : nullptr);
  Py_RETURN_NONE;
}

PyObject* fetch_value(PyObject* /*module*/, PyObject* args) {
  unsigned long long token = 0;
  PyObject* stream = nullptr;
  int device = 0;
  unsigned long long address = 0;
  const char* kind = nullptr;
  int size = 0;
  if (PyArg_ParseTuple(args, "KO!iKsi", &token, &PyLong_Type, &stream, &device, &address, &kind,
                       &size) == 0) {
    return nullptr;
  }
  const std::string_view name = kind;
  const int type = name == "float"    ? STEPSCOPE_ELEMENT_FLOAT
                   : name == "bfloat" ? STEPSCOPE_ELEMENT_BFLOAT
                   : name == "int"    ? STEPSCOPE_ELEMENT_SIGNED
                                      : STEPSCOPE_ELEMENT_UNSIGNED;
  void* handle = PyLong_AsVoidPtr(stream);
  without_gil([&] { stepscope_host_fetch_value(token, handle, device, address, type | size); });
  Py_RETURN_NONE;
}

PyObject* examine(PyObject* /*module*/, PyObject* /*unused*/) {
  Owned checks(PyList_New(0));
  const auto add = [](void* list, stepscope_text name, int available, stepscope_text detail) {
    if (PyErr_Occurred() != nullptr) return;
    const auto decode = [](stepscope_text text) {
      return PyUnicode_DecodeUTF8(text.data, static_cast<Py_ssize_t>(text.size),
                                  "backslashreplace");
    };
    const Owned check(
        Py_BuildValue("NNN", decode(name), PyBool_FromLong(available), decode(detail)));
    if (check) PyList_Append(static_cast<PyObject*>(list), check.get());
  };
  if (checks) stepscope_host_examine(add, checks.get());
  return PyErr_Occurred() == nullptr ? checks.release() : nullptr;
}

std::array<PyMethodDef, 10> device_functions{{
    {"watch_frameworks", watch_frameworks, METH_VARARGS, nullptr},
    {"note_memory", note_memory, METH_VARARGS, nullptr},
    {"erased_peak", erased_peak, METH_NOARGS, nullptr},
    {"cuda_running", cuda_running, METH_NOARGS, nullptr},
    {"add_value", add_value, METH_VARARGS, nullptr},
    {"late_value", late_value, METH_VARARGS, nullptr},
    {"give_value", give_value, METH_VARARGS, nullptr},
    {"fetch_value", fetch_value, METH_VARARGS, nullptr},
    {"examine", examine, METH_NOARGS, nullptr},
}};

}  // namespace

bool add_devices(PyObject* module) {
  return PyModule_AddFunctions(module, device_functions.data()) == 0;
}

}  // namespace stepscope::python
