// What happens around each kind of hooked call. No Python frame is added, so tracebacks, the places
// of warnings and torch.compile's view of the program stay as they were.
#pragma once

#include "python/auto/loop.hpp"
#include "python/auto/phases.hpp"
#include "python/record/scopes.hpp"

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
PyObject* around_backward(const Call& call, PyObject* scope);
PyObject* around_scaler(const Call& call, PyObject* scope);
PyObject* around_closure(const Call& call, PyObject* scope);
PyObject* around_checkpoint(const Call& call, PyObject* scope);
PyObject* around_collective(const Call& call, PyObject* scope);
// A CUDA graph's passes run only while it is captured, so a replay stands for those.
PyObject* around_capture_begin(const Call& call, PyObject* scope);
PyObject* around_capture_end(const Call& call, PyObject* scope);
PyObject* around_replay(const Call& call, PyObject* scope);
// A tracer runs the model to make a graph of it, which is no pass.
PyObject* around_tracing(const Call& call, PyObject* scope);

// Both return false with an exception set. The optimizer's `frame` may be null.
bool begin_update(Loop& loop, PyObject* optimizer, PyObject* frame);
bool end_update(Loop& loop, bool failed);

// Whether the thread is inside an optimizer, which has no hook for when it fails.
bool is_updating(Loop& loop);

// Whether the thread is inside a call in which no fetch or forward pass counts.
bool is_hidden(Loop& loop);

// On a GPU, a pass that is computed again runs on one of autograd's threads.
bool is_helping_backward(const Loop& loop);

bool has_gradients();
bool is_on_stack(const PyObject* wanted);

// Null, with no exception, if it has none.
Owned attribute(PyObject* object, PyObject* name);

inline watch::StepRule::Id id_of(const PyObject* object) {
  return reinterpret_cast<watch::StepRule::Id>(object);
}

inline bool is_plain_tensor(PyObject* object) {
  return reinterpret_cast<PyObject*>(Py_TYPE(object)) == loop_helpers.tensor_type;
}

inline bool is_module(PyObject* object) {
  return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(loop_helpers.module_type)) != 0;
}

// `run` makes the call, and `ended` is told whether it succeeded.
template <class Run, class Ended>
PyObject* inside(PyObject* scope, int& depth, Run run, Ended ended) {
  if (PyErr_Occurred() != nullptr || !enter_own_scope(scope)) return nullptr;
  ++depth;
  PyObject* result = run();
  --depth;
  if (result == nullptr) note_failure_in(scope);
  HeldError error;
  error.take();
  exit_own_scope(scope, result == nullptr);
  error.take();
  ended(result != nullptr);
  error.take();
  if (error.give_back()) return result;
  Py_XDECREF(result);
  return nullptr;
}

// For a call that the routine has entered. If it has been left by the call's end, `ended` takes
// over, as if the rule had heard of the call's beginning in the usual way.
template <class Run, class Ended>
PyObject* inside_act(Loop& loop, Phase phase, int& depth, Run run, Ended ended) {
  return inside(scope_of(phase), depth, run, [&](bool fine) {
    if (fine && loop.end_followed_act()) return;
    loop.leave_routine();
    ended(fine);
  });
}

}  // namespace stepscope::python
