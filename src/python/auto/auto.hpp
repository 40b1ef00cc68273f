// What the rest of the module needs of automatic recording.
#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

// The recording for which `auto` is on.
extern uint32_t auto_recording;
inline bool auto_on() {
  return auto_recording != 0 && auto_recording == __atomic_load_n(recording_flag, __ATOMIC_RELAXED);
}

// Both are for while it is on, and return false with an exception set.
bool before_marked_step();
bool after_step_begins(PyObject* name);

// A phase for which the program has a scope of its own gets no second one.
void note_program_scope(PyObject* name, PyObject* cat);

bool add_hooks(PyObject* module);
bool add_loops(PyObject* module);
bool add_phases(PyObject* module);
bool add_stacks(PyObject* module);

}  // namespace stepscope::python
