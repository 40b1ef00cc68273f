#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace stepscope::watch {

// Turns one thread's fetches, forward and backward passes and updates into steps, by the rule of
// docs/auto.md. What only a later call can tell is dated back then.
class StepRule {
 public:
  enum class Name : uint8_t { train, eval, generate, rollout };
  using Time = int64_t;
  using Id = uintptr_t;  // of an iterator, module or optimizer
  using Number = std::optional<int64_t>;
  static constexpr Time kNow = 0;

  class Sink {
   public:
    virtual ~Sink() = default;
    virtual Time now() = 0;
    virtual uint64_t begin(Name name, Number number, Time time) = 0;
    virtual void end(Name name, uint64_t token, Time time) = 0;
    virtual void withdraw(Name name, uint64_t token) = 0;
    virtual void note_rule(std::string_view rule) = 0;

    enum class Parameters : uint8_t { changed, same, same_beside_optimizer };
    // Since the last backward pass. Asked only until an optimizer has been seen to step.
    virtual Parameters check_parameters() = 0;
  };

  struct Forward {
    Id module = 0;
    bool with_gradients = false;
    bool helper = false;  // it has no parameters, like a loss
    bool training = true;
    bool is_compiled = false;
    bool acts = false;  // in an environment
  };

  explicit StepRule(Sink& sink) : sink_(&sink) {}

  // `iterator` is 0 while one is being made.
  void fetch(Id iterator, bool with_gradients);
  void fetch_failed();
  void forward(const Forward& call);
  // The pass in progress was taken to have none.
  void forward_had_gradients(const Forward& call);
  void forward_ended();
  void backward();
  void backward_ended();
  void update(Id optimizer);
  void update_ended();

  // A call that generates text is one step, whatever passes it makes. False if it is none.
  bool begin_request();
  void end_request();

  // While a trainer says where its steps are, passes and updates mean nothing.
  void set_driven(bool driven);
  void drive_begin(Name name, Number number);
  void drive_end(Name name);

  // Ends what is complete and withdraws the rest. After a failure, a step in progress stays open.
  void settle(bool failed);
  void withdraw_all();

  [[nodiscard]] bool has_stepped() const { return last_end_ != 0 || train_.updated != 0; }
  [[nodiscard]] bool has_seen_optimizer() const { return seen_optimizer_; }
  [[nodiscard]] bool is_in_rollout() const { return static_cast<bool>(rollout_); }
  [[nodiscard]] bool is_amid_training() const {
    return train_.forward_start != 0 && train_.updated == 0;
  }
  // Whether a pass that acts would begin one.
  [[nodiscard]] bool is_free_for_rollout() const;

 private:
  // The wait for data that no pass has used yet.
  struct Batch {
    Time start = 0;
    Id iterator = 0;
    bool with_gradients = false;
    bool exhausted = false;
  };

  struct Open {
    Time start = 0;  // 0 while there is none
    uint64_t token = 0;
    Batch batch;  // that it began with. The next fetch then ends it
    Id module = 0;
    Time forward_start = 0;
    Time forward_end = 0;
    explicit operator bool() const { return start != 0; }
  };

  struct Boundary {
    Time end;
    Time next_start;
  };

  struct Train : Open {
    bool in_eval_mode = false;
    bool awaits_backward = false;
    Time backward_end = 0;
    Time updated = 0;
    Time resumed = 0;  // after the update; the next update tells whether a step began here
    std::vector<Id> optimizers;
    std::vector<Boundary> between_passes;  // steps, if no update ever comes
  };

  Open& slot(Name name);
  void clear(Name name);
  [[nodiscard]] bool ignores_passes() const { return driven_ || request_; }
  void begin(Name name, Time time, Number number = {});
  void end(Name name, Time time);
  void withdraw(Name name);
  void claim_batch(Name name, Time otherwise = kNow);
  void split_train(Boundary boundary);
  void turn_train_into_eval(Time end_time);
  void end_steps_at_fetch(Id iterator);
  void forward_with_gradients(const Forward& call, Time start);
  void leave_training();
  void forward_without_gradients(const Forward& call);
  void leave_eval_for_training();
  void resume_training(Time time);
  void look_for_update(Boundary boundary);
  void step_at_each_backward();

  Sink* sink_;
  Train train_;
  Open eval_;
  Open request_;
  Open rollout_;

  Batch batch_;
  Time last_end_ = 0;
  Name last_name_ = Name::train;
  Id optimizer_ = 0;
  Id closer_ = 0;  // the optimizer that has been last in a step
  bool seen_model_ = false;
  bool seen_backward_ = false;
  bool seen_optimizer_ = false;
  bool seen_update_ = false;
  bool each_backward_ = false;
  bool driven_ = false;
};

}  // namespace stepscope::watch
