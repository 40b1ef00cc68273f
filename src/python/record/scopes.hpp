#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

// A Scope's __enter__ and __exit__.
PyObject* scope_enter(PyObject* self, bool failed);
PyObject* scope_exit(PyObject* self, bool failed);

// For one that lasts and has no args. It then needs no search for its site.
void pin_site(PyObject* scope);

// Before a scope, which may be null, is ended by an exception.
void note_failure_in(PyObject* scope);

// Makes the next use of each name reach note_program_scope().
void meet_scopes_again();

}  // namespace stepscope::python
