#pragma once

#include <string>

#include "read/operator_trace.hpp"

namespace stepscope::read {

// A trace that belongs to no run, as a capture: its steps, and its annotations as scopes.
std::string trace_as_capture(const OperatorTrace& trace);

}  // namespace stepscope::read
