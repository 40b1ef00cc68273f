#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

// A Scope's __enter__ and __exit__.
PyObject* scope_enter(PyObject* self, bool failed);
PyObject* scope_exit(PyObject* self, bool failed);

// Makes the next use of each name reach note_program_scope().
void meet_scopes_again();

}  // namespace stepscope::python
