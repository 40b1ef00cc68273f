// Whether memory keeps growing. The recorder and the diagnosis go by the same rule.
#pragma once

#include <optional>
#include <vector>

namespace stepscope::trend {

// The lowest level in each stretch of steps, as what a step needs for a moment is no growth.
struct Floor {
  std::vector<float> rows;
  std::vector<float> bytes;
};

struct Growth {
  size_t first_row;
  double per_step;
  double from;
  double to;

  [[nodiscard]] double size() const { return to - from; }
};

// `part` scales the least growth that counts.
std::optional<Growth> find_growth(const Floor& floor, double part = 1);

}  // namespace stepscope::trend
