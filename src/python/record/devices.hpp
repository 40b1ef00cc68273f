// The way to stepscope.frameworks._devices, which adapts the frameworks.
#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

// Set by watch_frameworks().
extern bool frameworks_seen;
extern PyObject* profiler_is_tracing;  // null without JAX or an operator window
extern int64_t device_counters_due;    // and cleared by it

// Its functions, in the order of its HOOKS.
enum class Hook : uint8_t {
  annotate,
  annotate_step,
  before_step_end,
  collect_values,
  count_results,
  current_stream,
  defer_value,
  drain,
  edge_stream,
  end_annotation,
  note_memory,
  wait,
  watch_result
};

// Imports that module if need be. Null arguments become None.
Owned call_devices(Hook hook, std::initializer_list<PyObject*> arguments);

// Whether a framework's profiler is recording, and so wants annotations.
bool profiler_traces();

}  // namespace stepscope::python
