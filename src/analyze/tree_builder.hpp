// Fills a tree from a rank's scopes and steps.
#pragma once

#include "analyze/tree.hpp"
#include "read/rank_view.hpp"

namespace stepscope::analyze {

void add_scopes(Tree& tree, const read::RankView& view, read::RankView::OpenPart& part);

void add_steps(Tree& tree, const read::RankView& view);

// Threads that make no steps are measured against the rank's. `tree` is one whole rank's.
void share_steps(Tree& tree);

}  // namespace stepscope::analyze
