#pragma once

#include <optional>
#include <span>
#include <vector>

#include "format/framing.hpp"
#include "view/buckets.hpp"

namespace stepscope::view {

// Steps in order of start. A number need not be unique, so it takes a lap to name a row: a new lap
// begins wherever the numbers fail to rise.
class Axis {
 public:
  void add(int64_t number, int64_t start);
  void cut(size_t size);

  [[nodiscard]] size_t size() const { return numbers_.size(); }
  [[nodiscard]] int64_t number(size_t row) const { return numbers_[row]; }
  [[nodiscard]] int64_t start(size_t row) const { return starts_[row]; }
  [[nodiscard]] size_t lap_of(size_t row) const;

  [[nodiscard]] size_t first_from(int64_t time) const;
  // The rows with these numbers, lap by lap.
  [[nodiscard]] std::vector<Rows> rows_of(format::Range numbers) const;
  // That step, or else the closest in its lap. The axis must not be empty.
  [[nodiscard]] size_t closest(int64_t number, size_t lap) const;
  // The same step as another rank's.
  [[nodiscard]] std::optional<size_t> match(int64_t number, int64_t start) const;

 private:
  [[nodiscard]] Rows in_lap(size_t lap, format::Range numbers) const;

  std::vector<int64_t> numbers_;
  std::vector<int64_t> starts_;
  std::vector<size_t> laps_;  // their first rows
};

}  // namespace stepscope::view
