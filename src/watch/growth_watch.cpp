#include "watch/growth_watch.hpp"

#include <algorithm>
#include <utility>

#include "thresholds.hpp"

namespace stepscope::watch {
namespace {

constexpr int64_t kUnsettledSteps = 3;
constexpr int kFirstStretch = 2;  // steps
constexpr int kLongerBy = 3;
constexpr int64_t kFewestBetween = 6;
constexpr int kConfirmingSteps = 6;
constexpr double kHugeGrowth = 500e6;  // a job that grows so fast may not last twenty steps

}  // namespace

void GrowthWatch::add(double level) {
  if (doubts_ > 0 && level < to_reach_) doubts_ = 0;
  if (doubts_ > 0) due_ = --doubts_ == 0;
  if (++steps_ > kUnsettledSteps) add_to(0, level);
}

void GrowthWatch::add_to(size_t index, double level) {
  Scale& scale = scales_.at(index);
  scale.lowest = std::min(scale.lowest, level);
  if (++scale.parts < (index == 0 ? kFirstStretch : kLongerBy)) return;
  scale.parts = 0;
  const double lowest = std::exchange(scale.lowest, kNone);
  auto& [rows, bytes] = scale.floor;
  if (bytes.size() == limit::kSegments) {
    scale.earlier = std::max<double>(scale.earlier, bytes.front());
    bytes.erase(bytes.begin());
  } else {
    rows.push_back(static_cast<float>(rows.size()));
  }
  bytes.push_back(static_cast<float>(lowest));
  if (index == 0) latest_ = lowest;
  if (next_ != kNone) {
    due_ = latest_ >= next_ && steps_ - counted_at_ >= kFewestBetween;
  } else if (!due_) {
    if (doubts_ == 0) look_at(scale);
    if (index + 1 < scales_.size()) add_to(index + 1, lowest);
  }
}

// What an epoch gathers and then frees is new only the first time.
void GrowthWatch::look_at(const Scale& scale) {
  const std::vector<float>& bytes = scale.floor.bytes;
  if (bytes.back() - bytes.front() < part_ * limit::kLeastGrowth) return;
  const auto growth = trend::find_growth(scale.floor, part_);
  if (!growth || growth->to < scale.earlier + part_ * limit::kLeastGrowth / 2) return;
  due_ = growth->size() > kHugeGrowth;
  if (!due_ && std::cmp_greater_equal(steps_ + kConfirmingSteps, limit::kFewestStepsForGrowth))
    doubts_ = kConfirmingSteps;
  to_reach_ = growth->to - growth->size() / 4;
  began_ = growth->from;
}

// The second comes soon, and then one at each doubling, so that a long leak gets a few dozen.
void GrowthWatch::note_census() {
  if (!std::exchange(due_, false) && next_ == kNone) return;
  const double grown = std::max(latest_ - began_, part_ * limit::kLeastGrowth);
  next_ = latest_ + (next_ == kNone ? grown / 2 : grown);
  counted_at_ = steps_;
  doubts_ = 0;
}

}  // namespace stepscope::watch
