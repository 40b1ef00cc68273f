#pragma once

#include <memory>
#include <span>

#include "read/process.hpp"

namespace stepscope::read {

// The processes of one launch.
struct Attempt {
  int64_t number = 0;  // from 1, by start
  std::string id;      // STEPSCOPE_ATTEMPT
  int64_t start = 0;
  int64_t last_seen = 0;
  std::vector<const Process*> processes;
};

// Sets each process's attempt. They come sorted by start.
std::vector<Attempt> group_into_attempts(std::span<const std::unique_ptr<Process>> processes);

}  // namespace stepscope::read
