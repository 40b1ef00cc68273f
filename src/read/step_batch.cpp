#include "read/step_batch.hpp"

namespace stepscope::read {

StepBatches::StepBatches(const RankView& view, size_t size)
    : view_(view), size_(size), order_(view.steps().size(), UINT32_MAX) {
  for (const Step& step : view.steps()) {
    if (step.selected) sorted_.push_back(&step);
  }
  if (view.tracks().size() > 1) std::ranges::stable_sort(sorted_, {}, &Step::start);
  for (uint32_t index = 0; const Step* step : sorted_) {
    order_[static_cast<size_t>(step - view.steps().data())] = index++;
  }
}

// A metric after a step's end is still that step's, until another begins on its track.
int64_t StepBatches::owns_until(const Step& step) const {
  for (const Step* later = &step + 1; later != std::to_address(view_.steps().end()); ++later) {
    if (later->process != step.process || later->track != step.track) break;
    if (later->start >= step.end) return later->start;
  }
  return format::kHighest;
}

bool StepBatches::next() {
  first_ += batch_.size();
  batch_ = std::span(sorted_).subspan(first_, std::min(size_, sorted_.size() - first_));
  times_ = {};
  for (const Step* step : batch_) {
    times_.include(step->start);
    times_.include(owns_until(*step));
  }
  return !batch_.empty();
}

double StepBatches::progress() const {
  return static_cast<double>(first_ + batch_.size()) /
         static_cast<double>(std::max<size_t>(sorted_.size(), 1));
}

std::optional<size_t> StepBatches::position(const Step* step) const {
  if (step == nullptr) return std::nullopt;
  const size_t offset = order_[static_cast<size_t>(step - view_.steps().data())] - first_;
  return offset < batch_.size() ? std::optional(offset) : std::nullopt;
}

}  // namespace stepscope::read
