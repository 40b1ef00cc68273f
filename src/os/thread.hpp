#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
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

int usable_cores();

}  // namespace stepscope::os
