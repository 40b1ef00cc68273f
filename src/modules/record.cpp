#include "compat/stormlog/memory_blocks.hpp"
#include "python/auto/auto.hpp"
#include "python/auto/turns.hpp"
#include "python/memory/census.hpp"
#include "python/record/lags.hpp"
#include "python/record/tasks.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
PyMODINIT_FUNC PyInit__record() {
  using namespace stepscope::python;
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "stepscope._record", nullptr, -1};
  recording_flag = stepscope_host_recording_number();
  marks_flag = stepscope_host_program_marks();
  wanted_flag = stepscope_enabled_flag();
  auto_listeners = {before_marked_step, after_step_begins, note_program_scope, before_jit_call,
                    after_jit_call};
  memory_listeners = {watch_memory, note_device_level};
  hook_turns();
  Owned module(PyModule_Create(&definition));
  const bool ready =
      module && prepare_tasks() && add_calls(module.get()) && add_control(module.get()) &&
      add_devices(module.get()) && add_scopes(module.get()) && add_steps(module.get()) &&
      add_values(module.get()) && add_lags(module.get()) && add_jit_calls(module.get()) &&
      add_memory_blocks(module.get()) && add_hooks(module.get()) && add_loops(module.get()) &&
      add_phases(module.get()) && add_stacks(module.get()) && add_census(module.get()) &&
      add_workers(module.get()) && add_work(module.get()) && add_jit_work(module.get()) &&
      PyModule_AddStringConstant(module.get(), "version", STEPSCOPE_VERSION) == 0;
  return ready ? module.release() : nullptr;
}
