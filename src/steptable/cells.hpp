#pragma once

#include "steptable/statistics.hpp"

namespace stepscope::steptable {

// A value for each step. It may show another's, which it copies before the first change.
class Cells {
 public:
  Cells() = default;
  explicit Cells(Times own) : own_(std::move(own)) {}
  explicit Cells(std::span<const float> shown) : shown_(shown) {}

  [[nodiscard]] const float* data() const { return shown_.empty() ? own_.data() : shown_.data(); }
  [[nodiscard]] size_t size() const { return shown_.empty() ? own_.size() : shown_.size(); }
  [[nodiscard]] const float* begin() const { return data(); }
  [[nodiscard]] const float* end() const { return data() + size(); }
  float operator[](size_t row) const { return data()[row]; }

  // Pointers to its values do not outlast this.
  Times& edit() {
    if (!shown_.empty()) own_.assign(shown_.begin(), shown_.end());
    shown_ = {};
    ++edits_;
    return own_;
  }
  [[nodiscard]] size_t edits() const { return edits_; }

 private:
  size_t edits_ = 0;
  Times own_;
  std::span<const float> shown_;
};

inline Times copy_of(std::span<const float> values) { return {values.begin(), values.end()}; }

}  // namespace stepscope::steptable
