// Tells the recorder which Python thread and which asyncio task is running.
#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

// A task runs in a context of its own, so while this is unchanged, so is the task.
struct Place {
  uint64_t thread = 0;
  uint64_t context_version = 0;
  bool operator==(const Place&) const = default;
};
extern Place last_place;

bool enter_place(const Place& place);

// Call before anything begins, while recording. It may run Python code, and so a signal handler:
// false means that one has raised.
[[nodiscard]] inline bool note_place() {
  const PyThreadState* state = PyThreadState_Get();
  const Place place{state->id, state->context_ver};
  return place == last_place || enter_place(place);
}

// Tasks that the running task creates from now on belong to its steps.
void lend_steps_to_new_tasks();

// Tells apart the threads and tasks that have one context manager open at once.
const void* current_context();

bool prepare_tasks();

}  // namespace stepscope::python
