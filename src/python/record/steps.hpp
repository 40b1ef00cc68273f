// Steps that stepscope infers, with all that goes with the program's own.
#pragma once

#include <optional>

#include "python/record/support.hpp"

namespace stepscope::python {

// Times are on the monotonic clock, and 0 is now. Either may leave an exception set.
std::optional<stepscope_token> begin_inferred_step(PyObject* name, int64_t number, int64_t time);
void end_inferred_step(stepscope_token token, PyObject* name, bool withdrawn, int64_t time);

// When a recording starts.
void count_steps_anew();

}  // namespace stepscope::python
