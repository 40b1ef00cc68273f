// The change from A to B, from blocks of steps that they ran in turns.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "compare/comparison.hpp"

namespace stepscope::compare {

struct Block {
  double settling_steps = 0;  // its first, which meet cold caches
  double settling_ns = 0;
  double steps = 0;  // the others
  double ns = 0;
  double longest_ns = 0;  // of those
  double amount = 0;      // of work in those, or their number
};
using Launch = std::vector<std::array<Block, 2>>;

struct TurnResult {
  double a_ns = 0;  // for a unit of the amount
  double b_ns = 0;
  double change = 0;  // these three are B's time over A's, less 1
  double low = 0;
  double high = 0;
  Verdict verdict = Verdict::inconclusive;
  bool is_decided = false;  // the whole interval has that verdict
};

struct TurnRules {
  double threshold = 0;
  double luck = 0;  // how far launches are taken to scatter, until they show it
  // Otherwise the interval is wider, and holds however often it is looked at.
  bool is_last_look = false;
};

// Each launch must have a pair of blocks.
TurnResult compare_turns(std::span<const Launch> launches, TurnRules rules);

bool has_rare_cost(const Block& block, double typical_ns);

}  // namespace stepscope::compare
