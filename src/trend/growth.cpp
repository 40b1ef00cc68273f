#include "trend/growth.hpp"

#include <algorithm>

#include "thresholds.hpp"
#include "trend/line_fit.hpp"

namespace stepscope::trend {
namespace {

// A cache stops growing, or grows ever more slowly. A leak may pause, but no longer than before.
bool has_levelled_off(std::span<const float> rows, std::span<const float> bytes, double per_step) {
  const double little = limit::kPausedGrowth * (bytes.back() - bytes.front());
  size_t longest_pause = 0;
  size_t pause = 0;
  for (size_t index = 1; index < bytes.size(); ++index) {
    const bool grew = bytes[index] > bytes[index - 1 - pause] + little;
    if (grew) longest_pause = std::max(longest_pause, pause);
    pause = grew ? 0 : pause + 1;
  }
  const size_t late = bytes.size() / 2;
  return pause > longest_pause + 1 ||
         fit_line(rows.subspan(late), bytes.subspan(late)).slope < per_step / 2;
}

}  // namespace

std::optional<Growth> find_growth(const Floor& floor, double part) {
  const size_t count = floor.rows.size();
  if (count < limit::kFewestSegments) return std::nullopt;
  size_t first = 0;
  double best_fit = 0;
  for (size_t start = 0; start + limit::kFewestSegments <= count; ++start) {
    std::vector<float> ramp = floor.rows;
    for (float& row : ramp) row = std::max(row, floor.rows[start]);
    if (const double fit = correlation(ramp, floor.bytes); fit > best_fit + limit::kBetterFit) {
      best_fit = fit;
      first = start;
    }
  }
  const auto rows = std::span(floor.rows).subspan(first);
  const auto bytes = std::span(floor.bytes).subspan(first);
  const double grown = bytes.back() - bytes.front();
  const double per_step = fit_line(rows, bytes).slope;
  double largest_jump = 0;
  for (size_t index = 1; index < bytes.size(); ++index) {
    largest_jump = std::max<double>(largest_jump, bytes[index] - bytes[index - 1]);
  }
  if (best_fit < limit::kGrowthFit ||
      grown < part * std::max(limit::kLeastGrowth, limit::kLeastRelativeGrowth * bytes.front()) ||
      largest_jump > limit::kLargestJump * grown || has_levelled_off(rows, bytes, per_step)) {
    return std::nullopt;
  }
  return Growth{first == 0 ? 0 : static_cast<size_t>(rows.front()), per_step, bytes.front(),
                bytes.back()};
}

}  // namespace stepscope::trend
