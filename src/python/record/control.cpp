// What the Python package builds start(), stop() and its process hooks from.
#include <cerrno>
#include <cstdlib>
#include <string>

#include "os/launcher.hpp"
#include "python/record/devices.hpp"
#include "python/record/steps.hpp"
#include "secrets/mask.hpp"

namespace stepscope::python {
namespace {

PyObject* start(PyObject* /*module*/, PyObject* args) {
  const char* path = nullptr;
  if (PyArg_ParseTuple(args, "y", &path) == 0) return nullptr;
  const int error = without_gil([&] { return stepscope_start(path); });
  count_steps_anew();
  if (error == 0) Py_RETURN_NONE;
  const Owned message(PyUnicode_DecodeFSDefault(stepscope_start_error()));
  const Owned details(message ? Py_BuildValue("iO", error, message.get()) : nullptr);
  if (!details) return nullptr;
  PyErr_SetObject(error == EINVAL ? PyExc_ValueError : PyExc_OSError,
                  error == EINVAL ? message.get() : details.get());
  return nullptr;
}

PyObject* stop(PyObject* /*module*/, PyObject* args) {
  PyObject* exception = nullptr;
  int exit_code = 0;
  if (PyArg_ParseTuple(args, "U|i", &exception, &exit_code) == 0) return nullptr;
  const Text message(exception);
  const int* code = PyTuple_GET_SIZE(args) > 1 ? &exit_code : nullptr;
  without_gil([&] { stepscope_host_stop(message, code); });
  Py_RETURN_NONE;
}

PyObject* flush(PyObject* /*module*/, PyObject* /*unused*/) {
  if (frameworks_seen && !call_devices(Hook::collect_values, {})) return nullptr;
  return PyBool_FromLong(without_gil(stepscope_flush));
}

PyObject* enabled(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(recording() ? 1 : 0);
}

PyObject* recording_number(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyLong_FromUnsignedLong(__atomic_load_n(recording_flag, __ATOMIC_RELAXED));
}

PyObject* run_path(PyObject* /*module*/, PyObject* /*unused*/) {
  std::array<char, 4096> path{};
  stepscope_run_path(path.data(), path.size());
  return PyUnicode_DecodeFSDefault(path.data());
}

PyObject* capture_path(PyObject* /*module*/, PyObject* /*unused*/) {
  std::array<char, 4096> path{};
  stepscope_host_capture_path(path.data(), path.size());
  return PyUnicode_DecodeFSDefault(path.data());
}

PyObject* summary(PyObject* /*module*/, PyObject* /*unused*/) {
  Owned dict(PyDict_New());
  const auto add = [](void* context, stepscope_text name, double number) {
    if (PyErr_Occurred() != nullptr) return;
    const Owned key(
        PyUnicode_DecodeUTF8(name.data, static_cast<Py_ssize_t>(name.size), "backslashreplace"));
    const Owned value(PyFloat_FromDouble(number));
    if (key && value) PyDict_SetItem(static_cast<PyObject*>(context), key.get(), value.get());
  };
  if (dict) stepscope_host_summary(add, dict.get());
  return PyErr_Occurred() == nullptr ? dict.release() : nullptr;
}

template <void (*Set)(stepscope_text, stepscope_text) noexcept>
PyObject* set_pair(PyObject* /*module*/, PyObject* args) {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  if (PyArg_ParseTuple(args, "UU", &key, &value) == 0) return nullptr;
  Set(Text(key), Text(value));
  Py_RETURN_NONE;
}

// For an error's text that is to be cut, which might part a secret from its name.
PyObject* masked(PyObject* /*module*/, PyObject* text) {
  if (!check_str(text, "text")) return nullptr;
  const Text held(text);
  const stepscope_text bytes = held;
  try {
    const std::string safe = secrets::Mask::of_this_process().message({bytes.data, bytes.size});
    return PyUnicode_DecodeUTF8(safe.data(), std::ssize(safe), "surrogatepass");
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

PyObject* name_thread(PyObject* /*module*/, PyObject* name) {
  if (!check_str(name, "name")) return nullptr;
  stepscope_name_thread(Text(name));
  Py_RETURN_NONE;
}

PyObject* adopt(PyObject* /*module*/, PyObject* args) {
  const char* lineage = nullptr;
  if (PyArg_ParseTuple(args, "y", &lineage) == 0) return nullptr;
  stepscope_host_adopt(stepscope_str(lineage));
  Py_RETURN_NONE;
}

// os.environ is a copy, and does not see what the recorder sets.
PyObject* get_variable(PyObject* /*module*/, PyObject* args) {
  const char* name = nullptr;
  if (PyArg_ParseTuple(args, "s", &name) == 0) return nullptr;
  const char* value = std::getenv(name);
  return value == nullptr ? Py_NewRef(Py_None) : PyUnicode_DecodeFSDefault(value);
}

PyObject* find_launch(PyObject* /*module*/, PyObject* /*unused*/) {
  const auto launch = os::find_launch();
  if (!launch) Py_RETURN_NONE;
  return Py_BuildValue("sll", launch->launcher, std::stol(launch->rank),
                       std::stol("0" + launch->world_size));
}

PyObject* new_track(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyLong_FromUnsignedLongLong(stepscope_host_new_track());
}

template <void (*Call)() noexcept>
PyObject* call(PyObject* /*module*/, PyObject* /*unused*/) {
  Call();
  Py_RETURN_NONE;
}

PyObject* set_helpers(PyObject* /*module*/, PyObject* args) {
  if (PyArg_ParseTuple(args, "OOO|OO", &helpers.args_to_json, &helpers.greet_thread,
                       &helpers.current_task, &helpers.on_request, &helpers.note_group) == 0) {
    return nullptr;
  }
  Py_INCREF(args);  // keeps them for good
  Py_RETURN_NONE;
}

std::array<PyMethodDef, 20> control_functions{{
    {"start", start, METH_VARARGS, nullptr},
    {"stop", stop, METH_VARARGS, nullptr},
    {"flush", flush, METH_NOARGS,
     "flush()\n--\n\nWait until all that was recorded is in the capture. False if that failed."},
    {"enabled", enabled, METH_NOARGS, "enabled()\n--\n\nWhether this process is recording."},
    {"recording_number", recording_number, METH_NOARGS, nullptr},
    {"run_path", run_path, METH_NOARGS, nullptr},
    {"capture_path", capture_path, METH_NOARGS, nullptr},
    {"summary", summary, METH_NOARGS, nullptr},
    {"set_tag", set_pair<stepscope_tag>, METH_VARARGS, nullptr},
    {"set_property", set_pair<stepscope_host_property>, METH_VARARGS, nullptr},
    {"masked", masked, METH_O, nullptr},
    {"name_thread", name_thread, METH_O, nullptr},
    {"adopt", adopt, METH_VARARGS, nullptr},
    {"get_variable", get_variable, METH_VARARGS, nullptr},
    {"find_launch", find_launch, METH_NOARGS, nullptr},
    {"new_track", new_track, METH_NOARGS, nullptr},
    {"pause_threads", call<stepscope_host_pause_threads>, METH_NOARGS, nullptr},
    {"resume_threads", call<stepscope_host_resume_threads>, METH_NOARGS, nullptr},
    {"set_helpers", set_helpers, METH_VARARGS, nullptr},
}};

}  // namespace

bool add_control(PyObject* module) {
  return PyModule_AddFunctions(module, control_functions.data()) == 0;
}

}  // namespace stepscope::python
