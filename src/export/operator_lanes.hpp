#pragma once

#include "export/lanes.hpp"
#include "read/rank_view.hpp"

namespace stepscope::exporting {

// Sends a process's operators and kernels, on lanes apart from its scopes.
void add_operator_lanes(const read::RankView& view, uint32_t process, Lanes& lanes,
                        TraceSink& sink);

}  // namespace stepscope::exporting
