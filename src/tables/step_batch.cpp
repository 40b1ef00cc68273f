#include "tables/step_batch.hpp"

#include <numeric>

namespace stepscope::tables {

StepBatches::StepBatches(const read::RankView& view, size_t size) : view_(view), size_(size) {
  if (view.tracks().size() <= 1) return;
  order_.resize(view.steps().size());
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, {}, [&](uint32_t index) { return view.steps()[index].start; });
}

// A metric after a step's end is still that step's, until another begins on its track.
int64_t StepBatches::owns_until(const read::Step& step) const {
  for (const read::Step* later = &step + 1; later != std::to_address(view_.steps().end());
       ++later) {
    if (later->process != step.process || later->track != step.track) break;
    if (later->start >= step.end) return later->start;
  }
  return format::kHighest;
}

bool StepBatches::next() {
  batch_.clear();
  positions_.clear();
  times_ = {};
  for (; next_ < view_.steps().size() && batch_.size() < size_; ++next_) {
    const read::Step& step = view_.steps()[order_.empty() ? next_ : order_[next_]];
    if (!step.selected) continue;
    positions_.emplace_back(&step, batch_.size());
    batch_.push_back(&step);
    times_.include(step.start);
    times_.include(owns_until(step));
  }
  std::ranges::sort(positions_);
  return !batch_.empty();
}

double StepBatches::progress() const {
  return static_cast<double>(next_) /
         static_cast<double>(std::max<size_t>(view_.steps().size(), 1));
}

std::optional<size_t> StepBatches::position(const read::Step* step) const {
  // Mostly they lie side by side.
  if (step != nullptr && step >= batch_.front()) {
    const auto place = static_cast<size_t>(step - batch_.front());
    if (place < batch_.size() && batch_[place] == step) return place;
  }
  const auto found = std::ranges::lower_bound(positions_, std::pair(step, size_t{0}));
  return found != positions_.end() && found->first == step ? std::optional(found->second)
                                                           : std::nullopt;
}

}  // namespace stepscope::tables
