// Runs the watchdog, and stores the stacks that a thread takes of itself.
#pragma once

#include "python/auto/auto.hpp"
#include "python/auto/stack_reader.hpp"
#include "watch/worker_watch.hpp"

namespace stepscope::python {

enum class CallKind : uint8_t { data, checkpoint, compile, collective, collection };

// Stores where the innermost scope was entered from, unless such calls are frequent.
void note_call(CallKind kind);

bool has_made_steps();
void finish_stacks();

// Both are null while stacks are not watched.
const StackReader* stack_reader();
watch::WorkerWatch* worker_watch();

// Its interpreter state is about to be freed.
void forget_thread(const PyThreadState* thread);

}  // namespace stepscope::python
