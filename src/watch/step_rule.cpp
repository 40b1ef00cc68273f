#include "watch/step_rule.hpp"

#include <algorithm>
#include <utility>

namespace stepscope::watch {
namespace {

// Between a time read here and the edge of a scope, which is on the CPU's counter.
constexpr StepRule::Time kMargin = 500;

constexpr size_t kMostOptimizers = 16;
constexpr size_t kLongestAccumulation = 64;
constexpr size_t kLongestAccumulationWithOptimizer = 4096;

}  // namespace

StepRule::Open& StepRule::slot(Name name) {
  return name == Name::train      ? train_
         : name == Name::eval     ? eval_
         : name == Name::generate ? request_
                                  : rollout_;
}

void StepRule::clear(Name name) { name == Name::train ? void(train_ = {}) : void(slot(name) = {}); }

void StepRule::begin(Name name, Time time, Number number) {
  slot(name).token = sink_->begin(name, number, time);
  slot(name).start = time != kNow ? time : sink_->now();
}

void StepRule::end(Name name, Time time) {
  sink_->end(name, slot(name).token, time);
  last_end_ = std::max(last_end_, time != kNow ? time : sink_->now());
  last_name_ = name == Name::train || name == Name::rollout ? Name::train : Name::eval;
  if (last_name_ == Name::eval && !driven_ && !seen_backward_) sink_->note_rule("inference");
  clear(name);
}

void StepRule::withdraw(Name name) {
  if (slot(name)) sink_->withdraw(name, slot(name).token);
  clear(name);
}

void StepRule::claim_batch(Name name, Time otherwise) {
  if (!slot(name)) begin(name, batch_.start != 0 ? batch_.start : otherwise);
  slot(name).batch = std::exchange(batch_, {});
}

void StepRule::split_train(Boundary boundary) {
  end(Name::train, boundary.end);
  begin(Name::train, boundary.next_start);
}

void StepRule::turn_train_into_eval(Time end_time) {
  const Time start = train_.start;
  withdraw(Name::train);
  begin(Name::eval, start);
  end(Name::eval, end_time);
}

// A step lasts until its loader is asked again. What comes before another loader is not its work.
void StepRule::end_steps_at_fetch(Id iterator) {
  const auto again = [&](const Open& step) {
    return iterator != 0 && step.batch.iterator == iterator;
  };
  if (eval_.forward_end != 0) end(Name::eval, again(eval_) ? kNow : eval_.forward_end);
  if (train_.updated != 0) {
    if (train_.resumed == 0 || train_.batch.start != 0) {
      end(Name::train, again(train_) ? kNow : train_.updated);
    }
  } else if (driven_) {
    return;
  } else if (train_.backward_end == 0) {
    if (train_.in_eval_mode && again(train_)) turn_train_into_eval(kNow);
  } else if (!train_.awaits_backward) {
    look_for_update({again(train_) ? kNow : train_.backward_end, kNow});
  }
}

void StepRule::fetch(Id iterator, bool with_gradients) {
  if (request_) return;
  if (rollout_) end(Name::rollout, kNow);
  end_steps_at_fetch(iterator);

  if (iterator == 0) fetch_failed();  // what the last iterator gave led to nothing
  if (iterator == 0 || batch_.exhausted) batch_ = {};
  // A loop that fetches ahead has its steps begin at the forward pass.
  if (train_.awaits_backward && train_.batch.iterator == iterator) train_.batch = {};
  if (batch_.start == 0) {
    // Open now, so that a process that dies in the fetch is known to have died in this step.
    if (!train_ && !eval_ && has_stepped()) begin(with_gradients ? last_name_ : Name::eval, kNow);
    batch_ = {.start = sink_->now() - kMargin, .with_gradients = with_gradients};
  }
  if (batch_.iterator == 0) batch_.iterator = iterator;
}

void StepRule::fetch_failed() {
  if (eval_.forward_start == 0) withdraw(Name::eval);
  if (!eval_ && train_.backward_end == 0 && train_.updated == 0 &&
      (train_.forward_start == 0 || !driven_)) {
    withdraw(Name::train);
  }
  // A trainer fetches ahead, and still has a batch to use.
  batch_.exhausted = true;
  if (!driven_) batch_ = {};
}

void StepRule::forward(const Forward& call) {
  if (ignores_passes() || (call.helper && seen_model_)) return;
  seen_model_ = seen_model_ || !call.helper;
  call.with_gradients ? forward_with_gradients(call, kNow) : forward_without_gradients(call);
}

void StepRule::forward_had_gradients(const Forward& call) {
  if (rollout_ && rollout_.module == call.module) {
    const Time start = rollout_.forward_start;
    rollout_.forward_end != 0 ? end(Name::rollout, start) : withdraw(Name::rollout);
    forward_with_gradients(call, start);
    return;
  }
  if (ignores_passes() || eval_.module != call.module || eval_.forward_end != 0) return;
  const Open mistaken = eval_;
  withdraw(Name::eval);
  batch_ = mistaken.batch;
  forward_with_gradients(call, mistaken.forward_start);
}

void StepRule::forward_with_gradients(const Forward& call, Time start) {
  leave_eval_for_training();
  if (train_.backward_end != 0 && !train_.awaits_backward) {
    look_for_update({batch_.start != 0 ? batch_.start : kNow, batch_.start});
  } else if (train_.in_eval_mode && !seen_backward_ && train_.module == call.module) {
    turn_train_into_eval(train_.forward_end);
  }
  resume_training(start);
  if (train_.module == 0) {
    train_.module = call.module;
    train_.in_eval_mode = !call.training;
  }
  train_.in_eval_mode = train_.in_eval_mode && !call.training;
  train_.forward_start = train_.start;  // only whether there was one matters
  // After a backward pass, a compiled function may be the update itself.
  train_.awaits_backward = !call.helper || train_.backward_end == 0 || seen_optimizer_;
}

void StepRule::leave_training() {
  if (eval_.forward_start != 0) end(Name::eval, kNow);
  if (train_.backward_end != 0 && !train_.awaits_backward && train_.updated == 0) {
    look_for_update({train_.backward_end, kNow});
  }
  if (train_.updated != 0) train_.batch.iterator = 0;  // so it ends at its update
  if (train_.forward_start == 0 && train_.backward_end == 0 && train_.updated == 0) {
    withdraw(Name::train);
  }
}

bool StepRule::is_free_for_rollout() const {
  return !ignores_passes() && !rollout_ && batch_.start == 0 && eval_.batch.start == 0 &&
         !train_.awaits_backward;
}

void StepRule::forward_without_gradients(const Forward& call) {
  if (!rollout_) {
    leave_training();
    claim_batch(call.acts ? Name::rollout : Name::eval);
  }
  Open& step = rollout_ ? rollout_ : eval_;
  step.module = call.module;
  step.forward_start = sink_->now() - kMargin;
}

bool StepRule::begin_request() {
  if (ignores_passes() || rollout_) return false;
  leave_training();
  withdraw(Name::eval);  // one that the fetch has opened
  claim_batch(Name::generate);
  return true;
}

void StepRule::end_request() {
  if (request_) end(Name::generate, kNow);
}

void StepRule::forward_ended() {
  if (ignores_passes()) return;
  if (rollout_) {
    rollout_.forward_end = sink_->now() + kMargin;
  } else if (eval_.forward_start == 0) {
    if (train_.in_eval_mode) train_.forward_end = sink_->now() + kMargin;
  } else if (eval_.batch.start == 0) {
    end(Name::eval, kNow);
  } else if (eval_.forward_end == 0) {
    eval_.forward_end = sink_->now() + kMargin;
  }
}

void StepRule::leave_eval_for_training() {
  if (rollout_) end(Name::rollout, kNow);

  if (eval_.forward_end == 0) {
    withdraw(Name::eval);
    return;
  }
  if (train_ || !eval_.batch.with_gradients || eval_.batch.iterator == 0) {
    end(Name::eval, eval_.forward_end);
    return;
  }
  // It was a teacher's pass, and the batch is the training step's.
  const Open teacher = eval_;
  withdraw(Name::eval);
  batch_ = teacher.batch;
  claim_batch(Name::train);
  begin(Name::eval, teacher.forward_start);
  end(Name::eval, teacher.forward_end);
}

void StepRule::resume_training(Time time) {
  if (train_.updated != 0 && train_.resumed == 0) {
    train_.resumed = batch_.start != 0 ? batch_.start
                     : time != kNow    ? time
                                       : sink_->now() - kMargin;
  }
  const bool fresh = train_.forward_start == 0 && train_.backward_end == 0 && train_.updated == 0;
  if (!train_ || (fresh && batch_.start != 0)) claim_batch(Name::train, time);
  batch_ = {};
}

void StepRule::look_for_update(Boundary boundary) {
  if (seen_optimizer_) return;
  const Sink::Parameters found = sink_->check_parameters();
  if (found == Sink::Parameters::changed || each_backward_) {
    if (!each_backward_) sink_->note_rule("parameters");
    seen_update_ = true;
    end(Name::train, boundary.end);
    return;
  }
  if (seen_update_ ||
      (!train_.between_passes.empty() && train_.between_passes.back().end >= train_.backward_end)) {
    return;
  }
  const Time now = sink_->now() - kMargin;
  train_.between_passes.push_back({boundary.end != kNow ? boundary.end : now,
                                   boundary.next_start != kNow ? boundary.next_start : now});
  if (train_.between_passes.size() >= (found == Sink::Parameters::same
                                           ? kLongestAccumulation
                                           : kLongestAccumulationWithOptimizer)) {
    step_at_each_backward();
  }
}

void StepRule::step_at_each_backward() {
  each_backward_ = true;
  sink_->note_rule("backward");
  for (const Boundary& boundary : std::exchange(train_.between_passes, {})) split_train(boundary);
}

// Where no forward pass was seen, it came after all else that was.
void StepRule::backward() {
  if (ignores_passes()) return;
  seen_backward_ = true;
  leave_eval_for_training();
  if (train_.forward_start == 0 && train_.backward_end != 0 && train_.updated == 0) {
    look_for_update({train_.backward_end, train_.backward_end});
  }
  resume_training(train_ ? train_.updated : last_end_);
}

void StepRule::backward_ended() {
  if (ignores_passes() || !train_) return;
  train_.awaits_backward = false;
  // With an optimizer no step ends here, and the clock is slow to read after a pass.
  train_.backward_end = seen_optimizer_ ? train_.start : sink_->now() + kMargin;
}

void StepRule::update(Id optimizer) {
  if (ignores_passes()) return;
  optimizer_ = optimizer;
  if (!std::exchange(seen_optimizer_, true)) sink_->note_rule("optimizer");
  seen_backward_ = true;
  leave_eval_for_training();
  // A turn of the loop is over once an optimizer comes round again.
  if (std::ranges::count(train_.optimizers, optimizer) > 0 ||
      train_.optimizers.size() >= kMostOptimizers) {
    closer_ = train_.optimizers.back();
    split_train({train_.updated, train_.resumed != 0 ? train_.resumed : train_.updated});
  }
  resume_training(kNow);
}

void StepRule::update_ended() {
  if (ignores_passes() || !train_) return;
  if (train_.batch.start == 0 && optimizer_ == closer_) {
    end(Name::train, kNow);
    return;
  }
  train_.optimizers.push_back(optimizer_);
  train_.updated = sink_->now() + kMargin;
  train_.resumed = 0;
  train_.awaits_backward = false;
}

void StepRule::set_driven(bool driven) {
  // A trainer that leaves in the midst of a step has failed, and the program may die of it.
  const bool amid = is_amid_training() || (eval_.forward_start != 0 && eval_.forward_end == 0);
  if (driven || !amid) settle(false);
  driven_ = driven;
}

void StepRule::drive_begin(Name name, Number number) {
  if (eval_.forward_end != 0) end(Name::eval, eval_.forward_end);
  if (train_.updated != 0) end(Name::train, train_.updated);
  if (name == Name::train && train_.forward_start != 0) {  // it accumulates
    batch_ = {};
    return;
  }
  // One that a fetch has opened lacks the trainer's number.
  withdraw(Name::eval);
  if (train_.forward_start == 0) withdraw(Name::train);
  begin(name, batch_.start, number);
  claim_batch(name);
  slot(name).forward_start = sink_->now();
}

void StepRule::drive_end(Name name) {
  if (slot(name).forward_start == 0) return;
  (name == Name::train ? train_.updated : eval_.forward_end) = sink_->now() + kMargin;
  if (slot(name).batch.start == 0) end(name, kNow);
}

void StepRule::settle(bool failed) {
  if (rollout_.forward_end != 0 && !failed) end(Name::rollout, rollout_.forward_end);

  if (eval_.forward_end != 0) end(Name::eval, eval_.forward_end);
  if (train_.updated != 0) {
    const Time resumed = train_.resumed;
    end(Name::train, train_.updated);
    if (failed && resumed != 0) begin(Name::train, resumed);
  } else if (train_.backward_end != 0 && !train_.awaits_backward && !failed) {
    const Time backward_end = train_.backward_end;
    look_for_update({backward_end, backward_end});
    if (train_ && !seen_optimizer_ && !seen_update_ && !each_backward_) step_at_each_backward();
  } else if (train_.in_eval_mode && !seen_backward_ && train_.forward_end != 0 && !failed) {
    turn_train_into_eval(train_.forward_end);
  }
  if (failed) {
    train_ = {};
    eval_ = request_ = rollout_ = {};
  }
  withdraw_all();
}

void StepRule::withdraw_all() {
  withdraw(Name::generate);
  withdraw(Name::rollout);

  withdraw(Name::eval);
  withdraw(Name::train);
  batch_ = {};
}

}  // namespace stepscope::watch
