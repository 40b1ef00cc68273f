// How the ranks that do one job keep pace with each other.
#pragma once

#include "diagnose/diagnosis.hpp"
#include "steptable/rounds.hpp"

namespace stepscope::ranks {

using steptable::Round;
using steptable::StepId;

// The rounds of one step name and job in one attempt, over any number of ranks.
struct Pace {
  struct Cell {
    StepId step;
    int64_t ranks = 0;
    double own = 0;  // summed over the ranks
    double wait = 0;
    int64_t last_rank = 0;  // to arrive
    double last_own = 0;
    double last_wait = 0;

    // How much longer than the others a rank worked, as far as they waited for it.
    [[nodiscard]] double lead(double its_own, double its_wait) const;
    [[nodiscard]] double lateness() const { return std::max(lead(last_own, last_wait), 0.0); }
  };
  struct Rank {
    int64_t rank = 0;
    int64_t steps = 0;
    double own = 0;  // a step's mean
    double wait = 0;
  };

  std::vector<Cell> cells;  // by step
  std::vector<Rank> ranks;
  bool is_of_trace = false;
  // Of one rank: the steps without scopes, which have no rounds.
  double thinned_steps = 0;
  double thinned_ns = 0;
  int64_t first_step = 0;  // of all
  int64_t last_step = 0;

  void merge(const Pace& other);
  [[nodiscard]] double total_ns() const;     // of one rank
  [[nodiscard]] double typical_own() const;  // in a step
  // What even its busiest rank waits in a step. For a pipeline's stage, that is the bubble.
  [[nodiscard]] double least_wait() const { return std::ranges::min(ranks, {}, &Rank::wait).wait; }
};

struct PaceKey {
  int64_t attempt = 0;
  std::string step_name;
  std::string job;
  auto operator<=>(const PaceKey&) const = default;
};
using Paces = std::map<PaceKey, Pace>;
Paces paces_of(const steptable::RankFacts& rank, const read::Selection& selection);

}  // namespace stepscope::ranks
