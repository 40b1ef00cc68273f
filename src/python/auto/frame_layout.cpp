// The only file that sees CPython's internal headers.
#include "python/auto/frame_layout.hpp"

#include <patchlevel.h>
#if PY_MINOR_VERSION >= 11 && PY_MINOR_VERSION <= 14
#define Py_BUILD_CORE_MODULE
#endif
#include <Python.h>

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

}  // namespace stepscope::python
