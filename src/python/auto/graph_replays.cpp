#include "python/auto/torch_calls.hpp"

namespace stepscope::python {
namespace {

PyObject* trains_key() {
  static PyObject* const key = PyUnicode_InternFromString("_stepscope_trains");
  return key;
}

}  // namespace

PyObject* around_capture_begin(const Call& call, PyObject* /*scope*/) {
  Loop::here().has_trained = false;
  return call();
}

PyObject* around_capture_end(const Call& call, PyObject* /*scope*/) {
  if (call.arg(0) != nullptr &&
      PyObject_SetAttr(call.arg(0), trains_key(), Loop::here().has_trained ? Py_True : Py_False) !=
          0)
    PyErr_Clear();
  return call();
}

PyObject* around_replay(const Call& call, PyObject* /*scope*/) {
  spoil_flop_count();
  Loop& loop = Loop::here();
  if (call.arg(0) == nullptr || is_hidden(loop) || is_updating(loop) || is_helping_backward(loop))
    return call();
  const bool trains = attribute(call.arg(0), trains_key()).get() == Py_True;
  loop.tell([&](watch::StepRule& rule) {
    trains ? rule.update(id_of(call.arg(0)))
           : rule.forward({.module = id_of(call.arg(0)), .training = false});
  });
  return inside(scope_of(Phase::replay), loop.forwards, call, [&](bool fine) {
    if (!fine) return;
    loop.tell([&](watch::StepRule& rule) { trains ? rule.update_ended() : rule.forward_ended(); });
  });
}

}  // namespace stepscope::python
