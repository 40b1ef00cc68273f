#pragma once

#include <span>

namespace stepscope::trend {

// Over the places where both are finite. 0 if either is constant.
double correlation(std::span<const float> xs, std::span<const float> ys);

struct Line {
  double intercept = 0;
  double slope = 0;
};
Line fit_line(std::span<const float> xs, std::span<const float> ys);

}  // namespace stepscope::trend
