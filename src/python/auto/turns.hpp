// What `stepscope ab` needs of Python: its frameworks' devices, and the size of a batch.
#pragma once

#include "python/auto/inputs.hpp"

namespace stepscope::python {

extern bool takes_turns;

// Of top-level passes.
void tally_pass(const Inputs& inputs, bool with_gradients);
void tally_backward();

void hook_turns();

}  // namespace stepscope::python
