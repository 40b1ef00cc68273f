// What happens around each kind of hooked call. No Python frame is added, so tracebacks, the places
// of warnings and torch.compile's view of the program stay as they were.
#pragma once

#include "python/auto/loop.hpp"

namespace stepscope::python {

// Nothing here has a destructor: at exit, CPython unwinds a daemon thread without the GIL.
struct Call {
  PyObject* target;
  PyObject* const* args;
  size_t count_and_flags;
  PyObject* keywords;

  [[nodiscard]] PyObject* arg(Py_ssize_t index) const {
    return index < PyVectorcall_NARGS(count_and_flags) ? args[index] : nullptr;
  }
  [[nodiscard]] PyObject* keyword(const char* name) const;
  PyObject* operator()() const {
    return PyObject_Vectorcall(target, args, count_and_flags, keywords);
  }
};

// `scope` is the hook's own, if it has one.
using Around = PyObject* (*)(const Call& call, PyObject* scope);

PyObject* around_new_epoch(const Call& call, PyObject* scope);
PyObject* around_fetch(const Call& call, PyObject* scope);
PyObject* around_compiled(const Call& call, PyObject* scope);
PyObject* around_backward(const Call& call, PyObject* scope);
PyObject* around_scaler(const Call& call, PyObject* scope);
PyObject* around_closure(const Call& call, PyObject* scope);
PyObject* around_checkpoint(const Call& call, PyObject* scope);
PyObject* around_collective(const Call& call, PyObject* scope);

PyObject* around_module(ternaryfunc real, PyObject* module, PyObject* args, PyObject* keywords);

// Both return false with an exception set. The optimizer's `frame` may be null.
bool begin_update(Loop& loop, PyObject* optimizer, PyObject* frame);
bool end_update(Loop& loop, bool failed);

// Whether the thread is inside an optimizer, which has no hook for when it fails.
bool is_updating(Loop& loop);

}  // namespace stepscope::python
