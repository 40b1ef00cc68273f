#include "python/auto/module_hooks.hpp"

#include <opcode.h>

#include "python/auto/passes.hpp"

namespace stepscope::python {
namespace {

ternaryfunc real_module_call = nullptr;
vectorcallfunc real_function_call = nullptr;

bool may_be_a_pass() { return auto_on() && Loop::here().forwards == 0; }

PyObject* call_module(PyObject* module, PyObject* args, PyObject* keywords) {
  if (calls_left_in_count > 0 && !note_call_in_count()) return nullptr;
  if (!may_be_a_pass()) return real_module_call(module, args, keywords);
  return around_module(real_module_call, module, args, keywords);
}

PyObject* call_method(PyObject* function, PyObject* const* args, size_t count, PyObject* keywords) {
  if (!may_be_a_pass()) return real_function_call(function, args, count, keywords);
  return around_method_of_module(real_function_call, {function, args, count, keywords});
}

// Every class with a `__call__` written in Python has one function in this slot, which looks that
// method up. Assigning to `__call__` resets it.
PyObject* hook_module_class(PyObject* /*module*/, PyObject* given) {
  if (!PyType_Check(given)) return PyErr_Format(PyExc_TypeError, "not a class");
  ternaryfunc& slot = reinterpret_cast<PyTypeObject*>(given)->tp_call;
  if (real_module_call == nullptr) real_module_call = slot;
  if (slot == real_module_call && slot != nullptr) slot = call_module;
  return PyBool_FromLong(slot == call_module ? 1 : 0);
}

// Whether it is a function that now goes through `to`.
bool redirect(PyObject* given, vectorcallfunc from, vectorcallfunc to) {
  if (!PyFunction_Check(given)) return false;
  auto* function = reinterpret_cast<PyFunctionObject*>(given);
  if (function->vectorcall == from) {
#if PY_MINOR_VERSION >= 12
    PyFunction_SetVectorcall(function, to);
#else
    function->vectorcall = to;
#endif
  }
  return function->vectorcall == to;
}

bool hook_function(PyObject* given) {
  if (real_function_call == nullptr && PyFunction_Check(given))
    real_function_call = reinterpret_cast<PyFunctionObject*>(given)->vectorcall;
  return redirect(given, real_function_call, call_method);
}

PyObject* hook_module_method(PyObject* /*module*/, PyObject* function) {
  return PyBool_FromLong(hook_function(function) ? 1 : 0);
}

PyObject* forward_attribute = nullptr;

#if PY_MINOR_VERSION == 11

getattrofunc real_get_attribute = nullptr;

// Whether the running instruction looks up a method only to call it, as in `model.forward(x)`.
bool is_about_to_call() {
  PyFrameObject* frame = PyEval_GetFrame();
  if (frame == nullptr || PyFrame_GetLasti(frame) < 0) return false;
  PyCodeObject* code = PyFrame_GetCode(frame);
  const Owned bytes(PyCode_GetCode(code));
  Py_DECREF(code);
  if (!bytes) PyErr_Clear();
  return bytes && static_cast<uint8_t>(PyBytes_AS_STRING(bytes.get())[PyFrame_GetLasti(frame)]) ==
                      LOAD_METHOD;
}

// Python 3.11 alone runs a method without its function's slot, unless the call comes through C.
PyObject* get_attribute(PyObject* module, PyObject* name) {
  if (name != forward_attribute || !may_be_a_pass()) return real_get_attribute(module, name);
  PyObject* found = real_get_attribute(module, name);
  if (found != nullptr && PyMethod_Check(found) && is_about_to_call()) {
    Py_SETREF(found, PyObject_GetAttrString(found, "__call__"));
  }
  return found;
}

void call_forward_through_c(PyTypeObject* type) {
  real_get_attribute = reinterpret_cast<PyTypeObject*>(loop_helpers.module_type)->tp_getattro;
  if (type->tp_getattro == real_get_attribute) type->tp_getattro = get_attribute;
}

#else

void call_forward_through_c(PyTypeObject* /*type*/) {}

#endif

// Takes a class, with its `forward`, or a function.
PyObject* unhook_module(PyObject* /*module*/, PyObject* given) {
  Owned function(Py_NewRef(given));
  if (PyType_Check(given)) {
    auto* type = reinterpret_cast<PyTypeObject*>(given);
    if (type->tp_call == call_module) type->tp_call = real_module_call;
#if PY_MINOR_VERSION == 11
    if (type->tp_getattro == get_attribute) type->tp_getattro = real_get_attribute;
#endif
    function = attribute(given, forward_attribute);
  }
  if (function) redirect(function.get(), call_method, real_function_call);
  return PyErr_Occurred() == nullptr ? Py_NewRef(Py_None) : nullptr;
}

std::array<PyMethodDef, 4> module_hook_functions{{
    {"unhook_module", unhook_module, METH_O, nullptr},
    {"hook_module_class", hook_module_class, METH_O, nullptr},
    {"hook_module_method", hook_module_method, METH_O, nullptr},
}};

}  // namespace

void hook_forward_of(PyTypeObject* type) {
  auto* owner = reinterpret_cast<PyObject*>(type);
  const Owned function = attribute(owner, forward_attribute);
  if (function && owner != loop_helpers.module_type && hook_function(function.get())) {
    call_forward_through_c(type);
  }
}

bool add_module_hooks(PyObject* module) {
  forward_attribute = PyUnicode_InternFromString("forward");
  return forward_attribute != nullptr &&
         PyModule_AddFunctions(module, module_hook_functions.data()) == 0;
}

}  // namespace stepscope::python
