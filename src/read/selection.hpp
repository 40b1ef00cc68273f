#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "format/framing.hpp"

namespace stepscope::read {

// Disjoint ranges in rising order, or every number.
class NumberSet {
 public:
  NumberSet() = default;
  explicit NumberSet(std::vector<format::Range> ranges) : all_(false) {
    std::ranges::sort(ranges, {}, &format::Range::low);
    for (const format::Range& range : ranges) {
      if (!ranges_.empty() && ranges_.back().overlaps(range)) {
        ranges_.back().include(range.high);
      } else if (!range.empty()) {
        ranges_.push_back(range);
      }
    }
  }

  [[nodiscard]] bool all() const { return all_; }
  [[nodiscard]] bool contains(int64_t number) const { return overlaps({number, number}); }
  [[nodiscard]] bool overlaps(const format::Range& range) const {
    if (all_) return !range.empty();
    const auto next = std::ranges::lower_bound(ranges_, range.low, {}, &format::Range::high);
    return next != ranges_.end() && next->overlaps(range);
  }

 private:
  std::vector<format::Range> ranges_;
  bool all_ = true;
};

// The part of a run that is asked for. Once it picks steps, what is in no step is left out.
struct Selection {
  NumberSet ranks;
  NumberSet steps;
  std::optional<std::string> step_name;         // as tables spell it
  format::Range starts = format::Range::all();  // of steps

  [[nodiscard]] bool picks_steps() const {
    return !steps.all() || step_name || starts != format::Range::all();
  }
};

}  // namespace stepscope::read
