// The only file that sees CPython's internal headers.
#include "python/record/frame_layout.hpp"

#ifdef Py_PYTHON_H
#error \
    "Compile this file by itself: from Python 3.13, those headers need a definition before Python.h"
#endif
#include <patchlevel.h>
#if PY_MINOR_VERSION >= 11 && PY_MINOR_VERSION <= 14
#define Py_BUILD_CORE_MODULE
#endif
#include <Python.h>

#include <array>
#include <cstring>

#if PY_MINOR_VERSION == 10
#include <frameobject.h>
#elif PY_MINOR_VERSION <= 13
#include <internal/pycore_frame.h>
#elif PY_MINOR_VERSION == 14
#include <internal/pycore_interpframe_structs.h>
#endif

namespace stepscope::python {

std::optional<FrameLayout> frame_layout() {
#if PY_MINOR_VERSION == 10
  return FrameLayout{.top = offsetof(PyThreadState, frame),
                     .code = offsetof(PyFrameObject, f_code),
                     .previous = offsetof(PyFrameObject, f_back),
                     .instruction = offsetof(PyFrameObject, f_lasti)};
#elif PY_MINOR_VERSION <= 14
  FrameLayout layout{.previous = offsetof(_PyInterpreterFrame, previous),
                     .owner = offsetof(_PyInterpreterFrame, owner),
                     .first_foreign_owner = FRAME_OWNED_BY_FRAME_OBJECT + 1};
#if PY_MINOR_VERSION <= 12
  layout.top = offsetof(PyThreadState, cframe);
  layout.top_is_boxed = true;
  layout.top_in_box = offsetof(_PyCFrame, current_frame);
  layout.code = offsetof(_PyInterpreterFrame, f_code);
  layout.instruction = offsetof(_PyInterpreterFrame, prev_instr);
#else
  layout.top = offsetof(PyThreadState, current_frame);
  layout.code = offsetof(_PyInterpreterFrame, f_executable);
  layout.instruction = offsetof(_PyInterpreterFrame, instr_ptr);
#endif
  return layout;
#else
  return std::nullopt;
#endif
}

bool may_be_running(const PyObject* name) {
  static const std::optional<FrameLayout> layout = frame_layout();
  if (!layout) return true;
  const auto follow = [](const void* from, size_t offset) {
    const char* to = nullptr;
    std::memcpy(static_cast<void*>(&to), static_cast<const char*>(from) + offset, sizeof to);
    return to;
  };
  const char* frame = follow(PyThreadState_Get(), layout->top);
  if (layout->top_is_boxed) frame = follow(frame, layout->top_in_box);
  for (; frame != nullptr; frame = follow(frame, layout->previous)) {
    if (layout->owner && frame[*layout->owner] >= layout->first_foreign_owner) continue;
    const char* code = follow(frame, layout->code);
    code -= reinterpret_cast<uintptr_t>(code) & FrameLayout::kTagBits;
    if (reinterpret_cast<const PyCodeObject*>(code)->co_name == name) return true;
  }
  return false;
}

PyObject* first_argument(PyObject* frame) {
  auto* running = reinterpret_cast<PyFrameObject*>(frame);
#if PY_MINOR_VERSION >= 12
  PyCodeObject* code = PyFrame_GetCode(running);
  PyObject* names = PyCode_GetVarnames(code);
  PyObject* value =
      names != nullptr ? PyFrame_GetVar(running, PyTuple_GET_ITEM(names, 0)) : nullptr;
  Py_XDECREF(names);
  Py_DECREF(code);
  PyErr_Clear();
  return value;
#elif PY_MINOR_VERSION == 11
  // An argument that an inner function uses has been put in a cell.
  PyObject* value = running->f_frame->localsplus[0];
  return Py_XNewRef(value != nullptr && PyCell_Check(value) ? PyCell_GET(value) : value);
#else
  const PyCodeObject* code = running->f_code;
  for (Py_ssize_t cell = 0;
       code->co_cell2arg != nullptr && cell < PyTuple_GET_SIZE(code->co_cellvars); ++cell) {
    if (code->co_cell2arg[cell] == 0) {
      return Py_XNewRef(PyCell_GET(running->f_localsplus[code->co_nlocals + cell]));
    }
  }
  return Py_XNewRef(running->f_localsplus[0]);
#endif
}

PyObject* variables_of(PyObject* frame) {
  auto* running = reinterpret_cast<PyFrameObject*>(frame);
  PyObject* variables = PyDict_New();
  PyCodeObject* code = PyFrame_GetCode(running);
#if PY_MINOR_VERSION == 10
  const std::array tables{code->co_varnames, code->co_cellvars, code->co_freevars};
  PyObject** slots = running->f_localsplus;
#else
  const std::array tables{code->co_localsplusnames};
#endif
#if PY_MINOR_VERSION == 11
  // Another thread's frame may have returned since it was found.
  if (running->f_frame->owner == FRAME_OWNED_BY_FRAME_OBJECT) Py_CLEAR(variables);
  PyObject** slots = running->f_frame->localsplus;
#endif
  for (PyObject* names : tables) {
    for (Py_ssize_t index = 0; variables != nullptr && index < PyTuple_GET_SIZE(names); ++index) {
      PyObject* name = PyTuple_GET_ITEM(names, index);
#if PY_MINOR_VERSION >= 12
      PyObject* value = PyFrame_GetVar(running, name);
#else
      PyObject* slot = *slots++;
      PyObject* value = Py_XNewRef(slot != nullptr && PyCell_Check(slot) ? PyCell_GET(slot) : slot);
#endif
      if (value == nullptr || PyDict_SetItem(variables, name, value) != 0) PyErr_Clear();
      Py_XDECREF(value);
    }
  }
  Py_DECREF(code);
  return variables != nullptr || PyErr_Occurred() != nullptr ? variables : PyDict_New();
}

}  // namespace stepscope::python
