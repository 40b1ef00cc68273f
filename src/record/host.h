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
STEPSCOPE_API void stepscope_host_summary(stepscope_summary_visitor visit, void* context) noexcept;

// An empty `exception` and a null `exit_code` each mean that there is none.
STEPSCOPE_API void stepscope_host_stop(stepscope_text exception, const int* exit_code) noexcept;

// Takes the place of the STEPSCOPE_PARENT that this process inherited.
STEPSCOPE_API void stepscope_host_adopt(stepscope_text lineage) noexcept;

// Around a fork that should see no thread of ours.
STEPSCOPE_API void stepscope_host_pause_writer() noexcept;
STEPSCOPE_API void stepscope_host_resume_writer() noexcept;
}
