// What changed from the runs of side A to those of side B.
#pragma once

#include "compare/interval.hpp"

namespace stepscope::compare {

enum class Verdict : uint8_t { regressed, improved, same, inconclusive };
std::string_view name_of(Verdict verdict);

struct LoopComparison {
  struct Scope {
    std::string path;
    Change self_ns;
  };

  struct Line {
    std::string where;  // in B, if it has it
    std::string calls;
    Change ns;
  };

  std::string name;
  std::string unit;  // of work; empty if times are per step
  double steps_a = 0;
  double steps_b = 0;
  Change ns;
  Verdict verdict = Verdict::inconclusive;
  std::vector<Scope> scopes;  // the largest change first
  std::vector<Line> lines;    // likewise
  std::optional<size_t> cause;
  std::vector<std::string> notes;
  bool machine_differs = false;
  std::optional<int64_t> runs_needed;  // a side, where it cannot tell

  struct Loss {
    std::string name;
    Change late;  // NaN for a side that has no finite one by then
    bool parts = false;
  };
  std::optional<Loss> loss;
};

struct Comparison {
  std::vector<LoopComparison> loops;                   // the one with the most time in A first
  std::vector<std::pair<std::string, Change>> memory;  // peak bytes, by source
  std::vector<std::string> only_in_a;
  std::vector<std::string> only_in_b;
};

// A change of less than `threshold`, a share of A's time, counts as none. Throws ReadError if the
// runs have no step name in common.
Comparison compare(std::span<const Profile> a, std::span<const Profile> b, double threshold);

}  // namespace stepscope::compare
