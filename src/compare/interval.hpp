// How far two sides differ, and how sure that is.
#pragma once

#include <optional>
#include <span>

#include "compare/profile.hpp"

namespace stepscope::compare {

// One run's mean is the sum of `amounts` over the sum of `counts`.
struct Ratio {
  Batches amounts{};
  Batches counts{};
};

struct Change {
  double a = 0;
  double b = 0;
  std::optional<double> margin;  // half of the 95% interval of b - a; none from too few steps

  [[nodiscard]] double difference() const { return b - a; }
  [[nodiscard]] bool is_clear() const { return margin && std::abs(difference()) > *margin; }
};

// The 97.5% quantile of Student's t.
double t_quantile(double freedom);

// The margin is the wider of two: from the scatter of the batches, and from that of the runs.
Change change_between(std::span<const Ratio> a, std::span<const Ratio> b);

// Of one value for each run. It has a margin only where a side has several.
Change change_between(std::span<const double> a, std::span<const double> b);

}  // namespace stepscope::compare
