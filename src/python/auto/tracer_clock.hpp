// Times a tracer or profiler that is written in C, which has no frames for the samples to show.
#pragma once

#include <cstdint>

namespace stepscope::python {

// At each step's beginning. It passes every event on, and is gone again after a few steps.
void time_native_tracers(uint64_t steps);

}  // namespace stepscope::python
