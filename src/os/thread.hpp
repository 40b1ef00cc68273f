#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

namespace stepscope::os {

int64_t thread_id();
bool is_main_thread();

// Empty unless the program has named this thread.
std::string thread_name();

// Starts a detached thread to which none of the program's signals are delivered.
bool start_thread(const char* name, std::function<void()> run);
void name_this_thread(const char* name);

// The kernel counts a thread for a moment after its last instruction.
void wait_until_gone(int64_t thread, std::chrono::steady_clock::time_point deadline);

// Waits for a thread that clears `running` under the lock as it ends. Then forgets its id,
// `thread`.
bool await_end(std::unique_lock<std::mutex> lock, std::condition_variable& changed,
               const bool& running, int64_t& thread,
               std::chrono::steady_clock::time_point deadline);

int usable_cores();

struct Core {  // each -1 if unknown
  int64_t number = -1;
  int64_t node = -1;
};
Core current_core();
// Once, and only within the calling thread's own node and mask, which stays as it is.
void move_to(Core core);

// Reads the calling thread's CPU time from any other, while it lives. Empty where that cannot be.
std::function<int64_t()> cpu_clock_of_this_thread();
// How often the calling thread has gone to sleep; 0 if that is not known.
int64_t times_asleep();

}  // namespace stepscope::os
