// The ends of a scope that asks for more than host time. Each may run Python code.
#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

// The STEPSCOPE_MEASURE flags, and this one.
inline constexpr unsigned kSync = 1U << 31;

// These return false with an exception set.
bool parse_measures(PyObject* device, PyObject* memory, PyObject* sync, unsigned& measures);
// `stream_owner` must be kept until the end.
bool begin_measured(const stepscope_scope_info& info, unsigned measures, stepscope_token& token,
                    Owned& stream_owner);

// Waits for the devices, and for `value` if it is not null. Says in `waited` whether it could.
bool wait_for_devices(PyObject* value, bool& waited);

// Ends it even if it fails. `measures` includes STEPSCOPE_HOST_SPAN for a span.
bool end_measured(stepscope_token token, unsigned measures);

}  // namespace stepscope::python
