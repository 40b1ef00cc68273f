// Sees each outermost call of a function that JAX has compiled, through the call slot of their
// type. The functions stay the objects that they are, and no Python frame is added.
#include <algorithm>
#include <string_view>

#include "python/record/automatic.hpp"
#include "python/record/lags.hpp"

namespace stepscope::python {
namespace {

ternaryfunc real_jit_call = nullptr;
unsigned long vectorcall_flag = 0;
PyObject* is_outside_traces = nullptr;
thread_local bool in_jit_call = false;

Owned text_attribute(PyObject* object, PyObject* name) {
  Owned found(PyObject_GetAttr(object, name));
  PyErr_Clear();
  return found && PyUnicode_Check(found.get()) ? std::move(found) : nullptr;
}

// Eager operations are jitted functions too.
bool is_from_a_library(PyObject* function) {
  static PyObject* const key = PyUnicode_InternFromString("__module__");
  constexpr std::array<std::string_view, 4> kLibraries{"jax", "optax", "chex", "orbax"};
  const Owned module = text_attribute(function, key);
  const Text text(module.get());
  const stepscope_text bytes = text;
  const std::string_view name(bytes.data, bytes.size);
  return std::ranges::count(kLibraries, name.substr(0, name.find('.'))) > 0;
}

Owned name_of_jitted(PyObject* function) {
  static PyObject* const key = PyUnicode_InternFromString("__name__");
  static PyObject* const nameless = PyUnicode_InternFromString("jit");
  Owned name = text_attribute(function, key);
  return name && PyUnicode_IsIdentifier(name.get()) == 1 ? std::move(name)
                                                         : Owned(Py_NewRef(nameless));
}

// Nothing here has a destructor: at exit, CPython unwinds a daemon thread without the GIL.
PyObject* call_outermost(PyObject* function, PyObject* args, PyObject* keywords) {
  if (is_from_a_library(function)) {
    PyObject* result = real_jit_call(function, args, keywords);
    if (result != nullptr) note_eager_result(result);
    return result;
  }
  const bool runs = Owned(PyObject_CallNoArgs(is_outside_traces)).get() == Py_True;
  if (PyErr_Occurred() != nullptr) return nullptr;
  if (!runs) return real_jit_call(function, args, keywords);

  JitCall call{.name = auto_on() ? name_of_jitted(function).release() : nullptr,
               .function = function,
               .keywords = keywords};
  const bool begun = call.name == nullptr || auto_listeners.before_jit_call(call);
  PyObject* result = begun ? real_jit_call(function, args, keywords) : nullptr;
  if (result != nullptr && !watch_jax_result(result, true)) Py_CLEAR(result);
  if (call.name != nullptr && !auto_listeners.after_jit_call(call, args, result)) Py_CLEAR(result);
  Py_XDECREF(call.name);
  return result;
}

PyObject* call_jitted(PyObject* function, PyObject* args, PyObject* keywords) {
  if (!recording() || in_jit_call) return real_jit_call(function, args, keywords);
  in_jit_call = true;
  PyObject* result = call_outermost(function, args, keywords);
  in_jit_call = false;
  return result;
}

PyObject* hook_jit_calls(PyObject* /*module*/, PyObject* args) {
  PyTypeObject* type = nullptr;
  PyObject* is_outside = nullptr;
  if (PyArg_ParseTuple(args, "O!O", &PyType_Type, &type, &is_outside) == 0) return nullptr;
  if (type->tp_call == call_jitted) Py_RETURN_NONE;
  if (type->tp_call != PyVectorcall_Call)
    return PyErr_Format(PyExc_RuntimeError, "%s is not called as expected", type->tp_name);
  Py_XSETREF(is_outside_traces, Py_NewRef(is_outside));
  real_jit_call = std::exchange(type->tp_call, call_jitted);
  vectorcall_flag = type->tp_flags & Py_TPFLAGS_HAVE_VECTORCALL;
  type->tp_flags &= ~vectorcall_flag;
  Py_RETURN_NONE;
}

PyObject* unhook_jit_calls(PyObject* /*module*/, PyObject* given) {
  auto* type = reinterpret_cast<PyTypeObject*>(given);
  if (PyType_Check(given) && type->tp_call == call_jitted) {
    type->tp_call = real_jit_call;
    type->tp_flags |= vectorcall_flag;
  }
  Py_RETURN_NONE;
}

std::array<PyMethodDef, 3> jit_functions{{
    {"hook_jit_calls", hook_jit_calls, METH_VARARGS, nullptr},
    {"unhook_jit_calls", unhook_jit_calls, METH_O, nullptr},
}};

}  // namespace

bool add_jit_calls(PyObject* module) {
  return PyModule_AddFunctions(module, jit_functions.data()) == 0;
}

}  // namespace stepscope::python
