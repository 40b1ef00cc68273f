#include "python/auto/routine.hpp"

#include <algorithm>

#include "format/bits.hpp"

namespace stepscope::python {
namespace {

// Inferring a longer step takes under 0.1% of its time.
constexpr int64_t kLongestShortStep = 40'000'000;
constexpr size_t kMostActs = 64;
constexpr int kRepeatsToFollow = 2;

}  // namespace

void Routine::begin_act(const Act::Facts& facts, Work::Backlog backlog) {
  if (is_learning_ || seen_.size() == kMostActs) forget();  // the last one has not ended
  if (!is_short_) return;
  seen_.push_back({.facts = facts, .backlog = backlog});
  is_learning_ = true;
  side_ = Act::kBefore;
}

void Routine::end_act() {
  if (!std::exchange(is_learning_, false)) return forget();
  if (repeats_ < kRepeatsToFollow || !has_come_round()) return;
  known_ = std::exchange(seen_, {});
  is_followed_ = true;
}

bool Routine::has_come_round() const {
  return !seen_.empty() && seen_.front().effects[Act::kBefore].begins_step &&
         std::ranges::equal(seen_, known_, [](const Act& a, const Act& b) {
           return a.facts == b.facts && a.effects == b.effects && a.backlog == b.backlog;
         });
}

void Routine::note_step_begins(int64_t now) {
  is_short_ = now - std::exchange(step_began_, now) < kLongestShortStep;
  if (!is_short_ || !is_learning_ || side_ != Act::kBefore) return forget();
  Act first = std::move(seen_.back());
  seen_.pop_back();
  repeats_ = has_come_round() ? repeats_ + 1 : 0;
  known_.swap(seen_);
  seen_.clear();
  first.effects[Act::kBefore].begins_step = true;
  seen_.push_back(std::move(first));
}

void Routine::note_time(int64_t now) {
  if (!is_learning_) return;
  seen_.back().effects[side_].reads_clock = true;
  seen_.back().times[side_] = now;
}

void Routine::forget() {
  is_learning_ = false;
  repeats_ = 0;
  known_.clear();
  seen_.clear();
}

const Act* Routine::expected(const Act::Facts& facts) const {
  if (!is_followed_ || is_inside_) return nullptr;
  const Act& act = known_[next_];
  const auto doubles = [](const uint64_t* count) {
    return count != nullptr && format::is_power_of_two(*count + 1);
  };
  // Another module may have come to have its address.
  const auto* module = reinterpret_cast<const PyWeakReference*>(act.module.get());
  const bool is_gone = module != nullptr && module->wr_object == Py_None;
  return act.facts != facts || is_gone || std::ranges::any_of(act.counts, doubles) ? nullptr : &act;
}

Act& Routine::enter() {
  Act& act = known_[next_];
  for (uint64_t* count : act.counts) {
    if (count != nullptr) ++*count;
  }
  is_inside_ = true;
  ++acts_followed;
  return act;
}

}  // namespace stepscope::python
