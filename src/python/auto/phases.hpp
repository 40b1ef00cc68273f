// The scopes that automatic recording makes.
#pragma once

#include "python/auto/auto.hpp"

namespace stepscope::python {

enum class Phase : uint8_t {
  data,
  forward,
  backward,
  optimizer,
  checkpoint,
  compiled,
  replay,
  generate,
  prefill,
  decode
};

// Null if it is not to be recorded. The result lasts for good.
PyObject* scope_of(Phase phase);

// Both take null, and return false with an exception set.
bool enter_own_scope(PyObject* scope);
bool exit_own_scope(PyObject* scope, bool failed);

void unmute_phases();

// For the first few steps only. False with an exception set.
extern PyObject* edge_listener;
inline bool note_edge(const char* edge, PyObject* subject = Py_None) {
  if (edge_listener == nullptr || PyErr_Occurred() != nullptr) return true;
  const Owned listener(Py_NewRef(edge_listener));
  return Owned(PyObject_CallFunction(listener.get(), "sO", edge, subject)) != nullptr;
}

}  // namespace stepscope::python
