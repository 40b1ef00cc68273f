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

// Whether a cost of each step with scopes is one of the thinned steps too, if so much of it fits
// in.
bool is_in_thinned_steps(double fits_ns, double each_ns, double step_ns);

}  // namespace stepscope::diagnose
