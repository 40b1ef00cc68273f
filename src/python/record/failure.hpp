// An exception ends the scopes that it passes through. This remembers which they were.
#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

// For the exception that is set, or else the one that is being handled.
void note_failed_scope(PyObject* name);

// `failed_scopes(error)`: their names, a line each, outermost first.
PyObject* failed_scopes(PyObject* module, PyObject* error);

}  // namespace stepscope::python
