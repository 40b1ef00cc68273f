// How a Loop learns its routine, follows it and leaves it.
#include "os/process.hpp"
#include "python/auto/loop.hpp"
#include "python/auto/phases.hpp"

namespace stepscope::python {

void Loop::begin_act(const Act::Facts& facts) {
  catch_up();
  const bool is_plain = facts.with_gradients && rule_.has_seen_optimizer() && !driven &&
                        opaque + forwards + work.closures == 0 && !direct && request.model == 0 &&
                        edge_listener == nullptr && !loop_helpers.in_process_group &&
                        !program_marks();
  is_plain ? routine.begin_act(facts, work.backlog()) : routine.forget();
}

void Loop::learn_from(const Work::Pass& pass) {
  record_found();
  Act* act = routine.learned_act();
  if (act == nullptr) return;
  act->model = pass.model;
  act->notes_batch = pass.notes_batch;
  const bool has_flops = pass.counts != nullptr && !pass.counts->failed;
  if (has_flops) act->counts[1] = pass.counts->flops.settled_passes();
  if (has_flops && act->counts[1] == nullptr) routine.forget();
}

void Loop::record_found() {
  const Work::Amounts found = work.take_found();
  found.record();
  if (Act::Effects* effects = routine.learned_effects()) effects->found = found;
}

// Python code runs at a step's edge, and a signal handler there may end the routine.
void Loop::repeat(Act::Effects effects) {
  if (effects.ends_step || effects.begins_step) {
    ++opaque;
    if (effects.ends_step) end(Name::train, train_token_, watch::StepRule::kNow);
    if (effects.begins_step && routine.is_followed()) begin(Name::train, {}, watch::StepRule::kNow);
    --opaque;
    error_.give_back();
  }
  if (effects.found != Work::Amounts()) effects.found.record();
}

bool Loop::follow(const Act::Facts& facts) {
  const Act* expected = follows_routine() ? routine.expected(facts) : nullptr;
  if (expected == nullptr) return false;
  repeat(expected->effects[Act::kBefore]);
  if (!routine.is_followed()) return false;
  Act& act = routine.enter();
  if (act.effects[Act::kBefore].reads_clock) act.times[Act::kBefore] = os::monotonic_ns();
  return true;
}

bool Loop::end_followed_act() {
  if (routine.entered() == nullptr || !auto_on()) return false;
  repeat(routine.entered()->effects[Act::kAfter]);
  if (Act* act = routine.entered()) {
    if (act->effects[Act::kAfter].reads_clock) act->times[Act::kAfter] = os::monotonic_ns();
    routine.leave_act();
  }
  return true;
}

void Loop::replay_routine() {
  if (recording_ != __atomic_load_n(recording_flag, __ATOMIC_RELAXED)) return drop_routine();
  HeldError earlier;
  earlier.take();
  routine.catch_up([&](const Act& act, Act::Side side) {
    replayed_time_ = &act.times[side];
    replay(act, side);
    replayed_time_ = nullptr;
  });
  work.take_found();
  earlier.give_back();
}

void Loop::replay(const Act& act, Act::Side side) {
  const bool is_before = side == Act::kBefore;
  if (is_before) pass_left_open = {.model = act.model, .has_last_batch = act.facts.has_last_batch};
  switch (act.facts.kind) {
    case Act::Kind::fetch:
      return is_before ? rule_.fetch(act.facts.subject, true) : work.note_fetch();
    case Act::Kind::pass:
      if (is_before) {
        Inputs inputs;
        inputs.form = act.facts.inputs;
        rule_.forward(act.as_pass());
        work.place_pass(*this, nullptr, act.as_pass(), inputs, pass_left_open);
        return;
      }
      work.after_pass(pass_left_open, Py_None);
      return rule_.forward_ended();
    case Act::Kind::backward:
      if (is_before) {
        rule_.backward();
        return work.place_backward(pass_left_open);
      }
      work.after_backward(pass_left_open, Py_None, true, Py_None);
      return rule_.backward_ended();
    case Act::Kind::update:
      if (!is_before) return rule_.update_ended();
      rule_.update(act.facts.subject);
      return work.note_update(act.facts.subject);
  }
}

}  // namespace stepscope::python
