// Where the program's own steps and scopes meet automatic recording.
#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

// The recording for which `auto` is on.
inline uint32_t auto_recording = 0;
inline bool auto_on() {
  return auto_recording != 0 && auto_recording == __atomic_load_n(recording_flag, __ATOMIC_RELAXED);
}

inline const bool* marks_flag = nullptr;
inline bool program_marks() { return __atomic_load_n(marks_flag, __ATOMIC_RELAXED); }

// An outermost call of one of the program's jitted functions.
struct JitCall {
  PyObject* name = nullptr;
  PyObject* function = nullptr;
  PyObject* keywords = nullptr;
  stepscope_token step = 0;
  stepscope_token scope = 0;
  int64_t start = 0;  // 0 unless the step rule wants to hear of its result
};

// They are called only while it is on. False means that an exception is set.
struct AutoListeners {
  bool (*before_marked_step)() = nullptr;
  bool (*after_step_begins)(PyObject* name) = nullptr;
  // A phase for which the program has a scope of its own gets no second one.
  void (*note_program_scope)(PyObject* name, PyObject* cat) = nullptr;
  bool (*before_jit_call)(JitCall& call) = nullptr;
  // It follows in any case. `result` is null if an exception is set.
  bool (*after_jit_call)(const JitCall& call, PyObject* args, PyObject* result) = nullptr;
};
inline AutoListeners auto_listeners;

// These are called in any recording.
struct MemoryListeners {
  bool (*before_step)(PyObject* name) = nullptr;
  void (*note_device_level)(std::string_view counter, double bytes) = nullptr;
};
inline MemoryListeners memory_listeners;

}  // namespace stepscope::python
