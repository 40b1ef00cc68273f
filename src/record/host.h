// What a language binding needs beyond the public interface. Not installed, but exported: keep it
// compatible, as a binding may meet the library of another release in one process.
#pragma once

#include <stepscope/stepscope.h>

extern "C" {

// The async task that this thread is running, as a track id, or 0. It must not block or record.
using stepscope_task_finder = uint64_t (*)(uint64_t* inherits);
using stepscope_summary_visitor = void (*)(void* context, stepscope_text key, double value);

STEPSCOPE_API uint64_t stepscope_host_new_track() noexcept;
// For this thread; null when it runs no more tasks.
STEPSCOPE_API void stepscope_host_follow_tasks(stepscope_task_finder finder) noexcept;

STEPSCOPE_API void stepscope_host_property(stepscope_text key, stepscope_text value) noexcept;
// Like stepscope_run_path(), of this process's own capture.
STEPSCOPE_API void stepscope_host_capture_path(char* buffer, size_t size) noexcept;
STEPSCOPE_API void stepscope_host_summary(stepscope_summary_visitor visit, void* context) noexcept;

// An empty `exception` and a null `exit_code` each mean that there is none.
STEPSCOPE_API void stepscope_host_stop(stepscope_text exception, const int* exit_code) noexcept;

// Takes the place of the STEPSCOPE_PARENT that this process inherited.
STEPSCOPE_API void stepscope_host_adopt(stepscope_text lineage) noexcept;

// Around a fork that should see no thread of ours.
STEPSCOPE_API void stepscope_host_pause_threads() noexcept;
STEPSCOPE_API void stepscope_host_resume_threads() noexcept;

// A word that numbers the recordings, and is 0 while off.
STEPSCOPE_API const uint32_t* stepscope_host_recording_number() noexcept;
// A word that changes when the run's file trace.request has.
STEPSCOPE_API const uint32_t* stepscope_host_requests() noexcept;
// The number of this task's innermost open step of that name, or STEPSCOPE_NEXT.
STEPSCOPE_API int64_t stepscope_host_open_step(stepscope_text name) noexcept;

// Steps that the binding infers. Times are on the monotonic clock, and 0 is now.
STEPSCOPE_API stepscope_token stepscope_host_inferred_step_begin(stepscope_text name,
                                                                 int64_t number,
                                                                 int64_t time) noexcept;
STEPSCOPE_API void stepscope_host_step_end_at(stepscope_token step, int64_t time) noexcept;
// Set once the program has made a step of its own in this recording, after which none is inferred.
STEPSCOPE_API const bool* stepscope_host_program_marks() noexcept;

// This thread's, or its running task's; 0 while it has recorded nothing.
STEPSCOPE_API uint64_t stepscope_host_track() noexcept;
// As journal::write_stack() spells it, with its time on the monotonic clock. It opens no capture.
STEPSCOPE_API void stepscope_host_stack(stepscope_text stack) noexcept;

// Beside the STEPSCOPE_MEASURE flags.
enum {
  STEPSCOPE_HOST_SPAN = 0x100,
  STEPSCOPE_HOST_DEVICE_MEMORY = 0x200,  // the caller notes device memory at both ends
};
// `device` says whose default stream is meant, or is -1.
STEPSCOPE_API stepscope_token stepscope_host_measured_begin(const stepscope_scope_info* info,
                                                            unsigned measures, void* stream,
                                                            int device) noexcept;
// Fixes the time of its end, which must follow.
STEPSCOPE_API void stepscope_host_stop_clock(stepscope_token token) noexcept;
// The open scope or span has waited for the device.
STEPSCOPE_API void stepscope_host_synced(stepscope_token token, int is_span) noexcept;

// An allocator's level and high-water mark, each -1 if unknown.
STEPSCOPE_API void stepscope_host_note_memory(stepscope_text source, int64_t current, int64_t peak,
                                              int then_reset) noexcept;
// The highest resident memory that a reset has made the kernel forget.
STEPSCOPE_API int64_t stepscope_host_erased_peak() noexcept;

// A memory block is a scope with memory that is measured even while nothing is recording, and whose
// figures also go to its caller.
struct stepscope_resident {  // each -1 if unknown
  int64_t bytes;
  int64_t peak_bytes;  // the block's so far; with no block, the process's
  int64_t virtual_bytes;
  int64_t cpu_ns;
};
// A device's source, or a detail such as "cuda:0/reserved_bytes", which no capture stores.
using stepscope_peak_visitor = void (*)(void* context, stepscope_text source, int64_t peak);
STEPSCOPE_API void stepscope_host_resident(stepscope_resident* now) noexcept;
STEPSCOPE_API stepscope_token stepscope_host_block_begin(stepscope_text name, unsigned measures,
                                                         stepscope_resident* now) noexcept;
// `visit` may be null. It is called with no lock held.
STEPSCOPE_API void stepscope_host_block_end(stepscope_token token, stepscope_resident* now,
                                            stepscope_peak_visitor visit, void* context) noexcept;
// From any thread. Its scope is never closed.
STEPSCOPE_API void stepscope_host_block_abandon(stepscope_token token) noexcept;

// Resident memory as the counters last had it.
STEPSCOPE_API const int64_t* stepscope_host_last_resident() noexcept;
struct stepscope_held {  // as in probe::HeldMemory, and each -1 if unknown
  int64_t resident;
  int64_t own;
  int64_t heap_free;
  int64_t mapped;
  int64_t unshared;
};
STEPSCOPE_API stepscope_held stepscope_host_held_memory(int with_unshared) noexcept;

// Around time that stepscope itself takes of the loop. Readers leave that time out, and with
// `spoils_step` the whole step.
STEPSCOPE_API stepscope_token stepscope_host_pause_begin(stepscope_text name) noexcept;
STEPSCOPE_API void stepscope_host_pause_end(stepscope_token pause, int spoils_step) noexcept;
// A word that counts their begins and ends.
STEPSCOPE_API const uint32_t* stepscope_host_pauses() noexcept;

// Under `stepscope ab`. A drain waits for the binding's devices, and says how that went.
enum { STEPSCOPE_TURN_DRAIN, STEPSCOPE_TURN_QUIT };
enum { STEPSCOPE_NOT_NOW, STEPSCOPE_DRAINED, STEPSCOPE_NOTHING_TO_DRAIN };
using stepscope_turn_hook = int (*)(int event);
STEPSCOPE_API void stepscope_host_hook_turns(stepscope_turn_hook hook) noexcept;
STEPSCOPE_API void stepscope_host_tally(stepscope_text what, double amount) noexcept;

// `kind` is a series kind of docs/format.md.
STEPSCOPE_API void stepscope_host_value(stepscope_text name, stepscope_text unit, int kind,
                                        double value) noexcept;
// A value of this moment, whose number one of the next two brings.
STEPSCOPE_API stepscope_token stepscope_host_late_value(stepscope_text name, stepscope_text unit,
                                                        int kind) noexcept;
// Null if it is lost.
STEPSCOPE_API void stepscope_host_give_value(stepscope_token token, const double* value) noexcept;
// From CUDA memory, in the stream's order. `type` is one of these plus the size in bytes.
enum {
  STEPSCOPE_ELEMENT_SIZE = 0xf,
  STEPSCOPE_ELEMENT_FLOAT = 0x00,
  STEPSCOPE_ELEMENT_BFLOAT = 0x10,
  STEPSCOPE_ELEMENT_SIGNED = 0x20,
  STEPSCOPE_ELEMENT_UNSIGNED = 0x30,
};
STEPSCOPE_API void stepscope_host_fetch_value(stepscope_token token, void* stream, int device,
                                              uintptr_t address, int type) noexcept;

// Records how far that stream is behind this thread, once it is known.
STEPSCOPE_API void stepscope_host_fetch_lag(void* stream, int device, int spares_others) noexcept;
// One that the caller has measured. `time` is on the monotonic clock; docs/format.md has the flags.
STEPSCOPE_API void stepscope_host_lag(uint64_t track, int64_t time, int64_t lag,
                                      unsigned flags) noexcept;

// Whether the program has initialised CUDA, and this build can use it.
STEPSCOPE_API int stepscope_host_cuda_running() noexcept;

using stepscope_check_visitor = void (*)(void* context, stepscope_text name, int available,
                                         stepscope_text detail);
STEPSCOPE_API void stepscope_host_examine(stepscope_check_visitor visit, void* context) noexcept;
}
