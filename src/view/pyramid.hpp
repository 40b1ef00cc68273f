#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace stepscope::view {

// Values, and a summary of any stretch of them in logarithmic time.
template <class T>
class Pyramid {
 public:
  // Of the finite values.
  struct Summary {
    double sum = 0;
    T min = std::numeric_limits<T>::infinity();
    T max = -std::numeric_limits<T>::infinity();
    uint32_t count = 0;
    uint32_t index_of_max = 0;

    void merge(const Summary& other) {
      sum += other.sum;
      count += other.count;
      min = std::min(min, other.min);
      if (other.max > max) {
        max = other.max;
        index_of_max = other.index_of_max;
      }
    }
    [[nodiscard]] double mean() const { return count > 0 ? sum / count : NAN; }
  };

  // Only those after the last summarize() may change.
  std::vector<T> values;

  void cut(size_t size) {
    values.resize(std::min(size, values.size()));
    for (auto& level : levels_) level.resize(std::min(size /= kFan, level.size()));
  }

  void summarize() {
    size_t depth = 0;
    for (size_t size = values.size() / kFan; size > 0; size /= kFan, ++depth) {
      if (depth == levels_.size()) levels_.emplace_back();
      for (auto& level = levels_[depth]; level.size() < size;) {
        Summary summary;
        const size_t first = level.size() * kFan;
        for (size_t index = first; index < first + kFan; ++index) summary.merge(node(depth, index));
        level.push_back(summary);
      }
    }
  }

  [[nodiscard]] Summary over(size_t first, size_t end) const {
    Summary summary;
    for (size_t depth = 0; first < end; ++depth, first /= kFan, end /= kFan) {
      while (first < end && first % kFan != 0) summary.merge(node(depth, first++));
      while (first < end && end % kFan != 0) summary.merge(node(depth, --end));
    }
    return summary;
  }

 private:
  static constexpr size_t kFan = 16;

  [[nodiscard]] Summary node(size_t depth, size_t index) const {
    if (depth > 0) return levels_[depth - 1][index];
    const T value = values[index];
    return std::isfinite(value) ? Summary{value, value, value, 1, static_cast<uint32_t>(index)}
                                : Summary();
  }

  std::vector<std::vector<Summary>> levels_;
};

}  // namespace stepscope::view
