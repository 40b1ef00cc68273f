#pragma once

#include "diagnose/finding.hpp"
#include "predict/window_replay.hpp"
#include "steptable/warm_up.hpp"

namespace stepscope::diagnose {

// What one rank, or any number of them, comes to.
struct Diagnosis {
  Findings findings;  // the costliest first
  std::vector<WarmUp> warm_ups;
  std::vector<read::StepKey> paused_steps;  // by stepscope itself, on any rank
  size_t steps = 0;                         // the most that any loop has after its warm-up

  // Of the rank on which it is the largest share.
  int64_t own_cost_ns = 0;
  double own_share = 0;

  void merge(Diagnosis other);
  // The other ranks have waited in those steps.
  void drop_findings_of_own_pauses();
};

Diagnosis diagnose(const read::RankView& view, const read::Selection& selection,
                   const RankFacts& rank, const predict::WindowReplays& windows);

}  // namespace stepscope::diagnose
