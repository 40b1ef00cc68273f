// The samples, tokens and FLOPs of JAX's jitted calls.
#pragma once

#include "python/record/automatic.hpp"

namespace stepscope::python {

// It may set an exception.
void record_work_of(const JitCall& call, PyObject* args, PyObject* result);

}  // namespace stepscope::python
