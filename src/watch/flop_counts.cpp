#include "watch/flop_counts.hpp"

#include <algorithm>
#include <cmath>

#include "format/bits.hpp"

namespace stepscope::watch {
namespace {

constexpr double kAlikeLengths = 1.2;
constexpr double kAlikeRows = 2.5;  // they are the sequence, where that comes first
constexpr size_t kMostCounts = 24;
constexpr uint64_t kFirstRecount = 1024;

double factor_between(double a, double b) { return a > b ? a / b : b / a; }

bool are_alike(FlopCounts::Size a, FlopCounts::Size b) {
  return factor_between(a.length, b.length) < kAlikeLengths &&
         factor_between(a.rows, b.rows) < kAlikeRows;
}

}  // namespace

bool FlopCounts::is_due(Size size, int patience) {
  // Layers may have been frozen or thawed. All ranks come to these passes in the same step.
  ++passes_;
  is_stale_ = is_stale_ || (passes_ >= kFirstRecount && format::is_power_of_two(passes_));
  if (counts_.empty() || is_stale_) return true;
  if (counts_.size() == kMostCounts ||
      std::ranges::any_of(counts_, [&](const Count& own) { return are_alike(own.size, size); })) {
    times_new_ = 0;
    return false;
  }
  times_new_ = are_alike(new_size_, size) ? times_new_ + 1 : 1;
  new_size_ = size;
  return times_new_ >= patience;
}

void FlopCounts::add(Size size, double flops) {
  constexpr double kUnchanged = 1.05;
  if (is_stale_) {
    const double expected = estimate(size).value_or(0);
    if (flops > kUnchanged * expected || expected > kUnchanged * flops) counts_.clear();
    is_stale_ = false;
    if (!counts_.empty()) return;
  }
  counts_.push_back({size, flops / size.rows});
}

std::optional<double> FlopCounts::estimate(Size size) const {
  if (counts_.empty()) return std::nullopt;
  const auto distance = [&](const Count& own) {
    return std::pair(factor_between(own.size.length, size.length),
                     factor_between(own.size.rows, size.rows));
  };
  const Count& nearest = *std::ranges::min_element(counts_, {}, distance);
  if (nearest.size.length == size.length || nearest.of_a_row == 0)
    return nearest.of_a_row * size.rows;
  const Count* other = nullptr;
  for (const Count& own : counts_) {
    if (factor_between(own.size.length, nearest.size.length) >= kAlikeLengths && own.of_a_row > 0 &&
        (other == nullptr || distance(own) < distance(*other)))
      other = &own;
  }
  // From a fixed cost to attention's, which grows with the square of the length.
  const double power = other == nullptr
                           ? 1
                           : std::clamp(std::log(other->of_a_row / nearest.of_a_row) /
                                            std::log(other->size.length / nearest.size.length),
                                        0.0, 2.0);
  return nearest.of_a_row * size.rows * std::pow(size.length / nearest.size.length, power);
}

}  // namespace stepscope::watch
