// Fills a tree from a rank's scopes and steps.
#pragma once

#include "analyze/tree.hpp"
#include "read/rank_view.hpp"

namespace stepscope::analyze {

void add_scopes(Tree& tree, const read::RankView& view, read::RankView::OpenPart& part);

// Gives the roots their totals. `tree` holds this rank's scopes, and no other's.
void add_steps(Tree& tree, const read::RankView& view);

}  // namespace stepscope::analyze
