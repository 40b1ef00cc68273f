// From a rank that was late to a finding, or to none if that was the machine's noise.
#pragma once

#include "ranks/suspect.hpp"

namespace stepscope::ranks {

struct Charge {
  enum class Pattern : uint8_t { steady, episode, spikes, rotating };

  Pattern pattern = Pattern::steady;
  std::vector<int64_t> ranks;  // the one that it is mostly about comes first
  std::vector<StepId> steps;   // in which that one was late
  double own_cost = 0;
  std::vector<StepId> others_steps;  // in which one of the rest was
  double cost = 0;                   // of both
  double typical_ns = 0;             // of a round
  double total_ns = 0;               // of all rounds
  std::optional<size_t> burdened;    // a column that is known to take too long for its core
};

std::optional<diagnose::Finding> judge(const Charge& charge, const Suspect& suspect,
                                       const Suspect& peer);

// Two episodes of one cause. If they are of two ranks, the straggler rotates.
void join_episodes(diagnose::Finding& finding, const diagnose::Finding& other);

// The share of one finding's steps that the other lists too, or a step next to them.
double share_within(const diagnose::Finding& finding, const diagnose::Finding& other);

}  // namespace stepscope::ranks
