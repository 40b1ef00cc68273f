// A loop of short steps that makes the same calls again and again is not inferred anew each time.
// Each call is only compared with the one that is expected, and gets the records that that one got.
// The step rule and Work hear nothing until a call differs. They are then told of the calls that
// they have missed, so the recording is the same either way.
#pragma once

#include <vector>

#include "python/auto/work.hpp"

namespace stepscope::python {

// An outermost call of a training step.
struct Act {
  enum class Kind : uint8_t { fetch, pass, backward, update };

  // All that the rule and Work decide by.
  struct Facts {
    Kind kind = Kind::fetch;
    watch::StepRule::Id subject = 0;
    bool with_gradients = true;
    bool training = true;
    bool helper = false;
    bool has_last_batch = false;
    uint64_t changes_of_models = 0;
    Inputs::Form inputs;
    bool operator==(const Facts&) const = default;
  };

  // What they do about it, before the call or after.
  struct Effects {
    bool ends_step = false;
    bool begins_step = false;
    bool reads_clock = false;
    Work::Amounts found;
    bool operator==(const Effects&) const = default;
  };
  enum Side : uint8_t { kBefore, kAfter };

  Facts facts;
  std::array<Effects, 2> effects;
  Work::Backlog backlog;  // must be the same from step to step

  std::array<int64_t, 2> times{};  // when it was last made, on each side that reads the clock
  // Counts of passes. Something is looked at whenever one of them doubles.
  std::array<uint64_t*, 2> counts{};
  Work::Model* model = nullptr;
  bool notes_batch = false;
  Owned module;  // a weak reference

  [[nodiscard]] watch::StepRule::Forward as_pass() const {
    return {.module = facts.subject,
            .with_gradients = facts.with_gradients,
            .helper = facts.helper,
            .training = facts.training};
  }
};

class Routine {
 public:
  // Learning, from the calls that the rule is told of.
  void begin_act(const Act::Facts& facts, Work::Backlog backlog);
  void note_return() { side_ = Act::kAfter; }
  void end_act();
  void note_step_begins(int64_t now);
  void note_time(int64_t now);
  // Both are null unless an act is being learned.
  Act* learned_act() { return is_learning_ ? &seen_.back() : nullptr; }
  Act::Effects* learned_effects() { return is_learning_ ? &seen_.back().effects[side_] : nullptr; }
  // For whatever it could not repeat.
  void forget();

  [[nodiscard]] bool is_followed() const { return is_followed_; }

  // The next act if this call repeats it, or null.
  [[nodiscard]] const Act* expected(const Act::Facts& facts) const;
  Act& enter();
  // Null once something else has come between.
  Act* entered() { return is_inside_ ? &known_[next_] : nullptr; }
  void leave_act() {
    is_inside_ = false;
    if (++next_ == known_.size()) next_ = 0;
  }

  // Stops following, and calls `tell(act, side)` for the last whole step, which renews all the
  // rule's times, and for what there has been of this one.
  template <class Tell>
  void catch_up(Tell tell) {
    const std::vector<Act> acts = std::exchange(known_, {});
    const size_t sides = 2 * (acts.size() + next_) + (is_inside_ ? 1 : 0);
    *this = {};
    for (size_t at = 0; at < sides; ++at)
      tell(acts[at / 2 % acts.size()], static_cast<Act::Side>(at % 2));
  }

 private:
  [[nodiscard]] bool has_come_round() const;

  bool is_followed_ = false;
  bool is_inside_ = false;
  size_t next_ = 0;
  std::vector<Act> known_;  // the last step's

  std::vector<Act> seen_;  // this step's, so far
  bool is_learning_ = false;
  Act::Side side_ = Act::kBefore;
  int repeats_ = 0;
  int64_t step_began_ = 0;
  bool is_short_ = false;
};

// Of all threads, for tests.
inline uint64_t acts_followed = 0;

}  // namespace stepscope::python
