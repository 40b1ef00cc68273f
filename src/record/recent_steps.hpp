#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace stepscope::record {

// The last steps of one name.
class RecentSteps {
 public:
  struct Step {
    int64_t start = 0;
    int64_t duration = 0;
  };

  void add(const Step& step) {
    steps_[count_++ % steps_.size()] = step;
    shortest_ = std::min(shortest_, step.duration);
  }

  [[nodiscard]] uint64_t count() const { return count_; }
  [[nodiscard]] std::span<const Step> steps() const {
    return std::span(steps_).first(std::min(count_, steps_.size()));
  }

  // Half as long again as three in four of the recent ones, and a millisecond more.
  [[nodiscard]] bool is_unusually_slow(int64_t duration) const {
    constexpr int64_t kMargin = 1'000'000;
    if (duration <= kMargin) return false;
    const int64_t usual_at_most = (duration - kMargin) * 2 / 3;
    if (count_ > 0 && usual_at_most < shortest_) return false;
    const auto usual = std::ranges::count_if(
        steps(), [&](const Step& step) { return step.duration <= usual_at_most; });
    return static_cast<size_t>(usual) * 4 >= steps().size() * 3;
  }

 private:
  std::array<Step, 100> steps_{};
  size_t count_ = 0;
  int64_t shortest_ = INT64_MAX;  // ever
};

}  // namespace stepscope::record
