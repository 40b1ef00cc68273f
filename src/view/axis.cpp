#include "view/axis.hpp"

namespace stepscope::view {

void Axis::add(int64_t number, int64_t start) {
  if (numbers_.empty() || number <= numbers_.back()) laps_.push_back(size());
  numbers_.push_back(number);
  starts_.push_back(start);
}

void Axis::cut(size_t size) {
  numbers_.resize(size);
  starts_.resize(size);
  while (!laps_.empty() && laps_.back() >= size) laps_.pop_back();
}

size_t Axis::lap_of(size_t row) const {
  return static_cast<size_t>(std::ranges::upper_bound(laps_, row) - laps_.begin()) - 1;
}

size_t Axis::first_from(int64_t time) const {
  return static_cast<size_t>(std::ranges::lower_bound(starts_, time) - starts_.begin());
}

Rows Axis::in_lap(size_t lap, format::Range numbers) const {
  const int64_t* all = numbers_.data();
  const int64_t* end = all + (lap + 1 < laps_.size() ? laps_[lap + 1] : size());
  const int64_t* first = std::lower_bound(all + laps_[lap], end, numbers.low);
  return {static_cast<size_t>(first - all),
          static_cast<size_t>(std::upper_bound(first, end, numbers.high) - all)};
}

std::vector<Rows> Axis::rows_of(format::Range numbers) const {
  std::vector<Rows> found;
  for (size_t lap = 0; lap < laps_.size(); ++lap) {
    if (const Rows rows = in_lap(lap, numbers); rows.size() > 0) found.push_back(rows);
  }
  return found;
}

size_t Axis::closest(int64_t number, size_t lap) const {
  lap = std::min(lap, laps_.size() - 1);
  const Rows rows = in_lap(lap, {number, format::kHighest});
  return rows.size() > 0 ? rows.first : rows.first - 1;
}

std::optional<size_t> Axis::match(int64_t number, int64_t start) const {
  constexpr size_t kReach = 2;
  if (size() == 0) return std::nullopt;
  const size_t lap = lap_of(std::min(first_from(start), size() - 1));
  const auto distance = [&](size_t row) { return std::abs(starts_[row] - start); };
  std::optional<size_t> best;
  for (size_t near = lap - std::min(lap, kReach); near < std::min(lap + kReach + 1, laps_.size());
       ++near) {
    const Rows rows = in_lap(near, {number, number});
    if (rows.size() > 0 && (!best || distance(rows.first) < distance(*best))) best = rows.first;
  }
  return best;
}

}  // namespace stepscope::view
