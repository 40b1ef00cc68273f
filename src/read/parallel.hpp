#pragma once

#include <cstddef>
#include <functional>

namespace stepscope::read {

// The cores that this process may use, within reason.
size_t worker_count();

// Calls `task(index, worker)` for each index, with `worker` below worker_count(). Inside another
// parallel_for that fills the cores, it runs on the calling thread. Rethrows a task's exception.
void parallel_for(size_t count, const std::function<void(size_t, size_t)>& task);

}  // namespace stepscope::read
