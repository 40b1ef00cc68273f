#include "trend/line_fit.hpp"

#include <cmath>

namespace stepscope::trend {
namespace {

struct Moments {
  Moments(std::span<const float> xs, std::span<const float> ys) {
    double count = 0;
    for (size_t index = 0; index < xs.size(); ++index) {
      if (!std::isfinite(xs[index]) || !std::isfinite(ys[index])) continue;
      const double dx = xs[index] - x;
      const double dy = ys[index] - y;
      x += dx / ++count;
      y += dy / count;
      xx += dx * (xs[index] - x);
      yy += dy * (ys[index] - y);
      xy += dx * (ys[index] - y);
    }
  }

  double x = 0;
  double y = 0;
  double xx = 0;
  double yy = 0;
  double xy = 0;
};

}  // namespace

double correlation(std::span<const float> xs, std::span<const float> ys) {
  const Moments moments(xs, ys);
  return moments.xx > 0 && moments.yy > 0 ? moments.xy / std::sqrt(moments.xx * moments.yy) : 0;
}

Line fit_line(std::span<const float> xs, std::span<const float> ys) {
  const Moments moments(xs, ys);
  const double slope = moments.xx > 0 ? moments.xy / moments.xx : 0;
  return {moments.y - slope * moments.x, slope};
}

}  // namespace stepscope::trend
