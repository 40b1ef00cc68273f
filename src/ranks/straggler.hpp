#pragma once

#include "ranks/pace.hpp"

namespace stepscope::ranks {

// Adds the ranks that held the others up, and takes out the findings that blame the same time: the
// others' waiting, and the cause on the rank itself.
void find_stragglers(const read::Run& run, const read::Selection& selection, const Paces& paces,
                     diagnose::Findings& findings);

}  // namespace stepscope::ranks
