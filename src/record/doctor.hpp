#pragma once

#include <string>
#include <vector>

namespace stepscope::record {

struct Check {
  std::string name;
  bool available = false;
  std::string detail;  // what it is, or why it is not available
};

// Tries what a recording would use, with this process's settings. It does not initialise CUDA.
std::vector<Check> examine_machine();

}  // namespace stepscope::record
