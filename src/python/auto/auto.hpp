// What the module needs of automatic recording.
#pragma once

#include "python/record/automatic.hpp"

namespace stepscope::python {

bool before_marked_step();
bool after_step_begins(PyObject* name);
void note_program_scope(PyObject* name, PyObject* cat);
bool before_jit_call(JitCall& call);
bool after_jit_call(const JitCall& call, PyObject* args, PyObject* result);

bool add_hooks(PyObject* module);
bool add_loops(PyObject* module);
bool add_phases(PyObject* module);
bool add_stacks(PyObject* module);
bool add_work(PyObject* module);
bool add_jit_work(PyObject* module);
bool add_workers(PyObject* module);

}  // namespace stepscope::python
