// What `stepscope ab` needs of Python: its frameworks' devices, and the size of a batch.
#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

extern bool takes_turns;

// Of a top-level forward pass. `input` may be null.
void tally_pass(PyObject* input, bool with_gradients);

void hook_turns();

}  // namespace stepscope::python
