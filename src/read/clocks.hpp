// Hosts' clocks differ, but all ranks leave a collective at nearly the same moment.
#pragma once

#include "read/attempts.hpp"

namespace stepscope::read {

// Moves the processes whose clocks are clearly off onto the clock that most ranks have.
void align_clocks(std::span<Process* const> attempt);

}  // namespace stepscope::read
