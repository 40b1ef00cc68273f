#pragma once

#include <map>

#include "python/auto/auto.hpp"
#include "python/auto/routine.hpp"
#include "watch/call_rule.hpp"
#include "watch/step_rule.hpp"

namespace stepscope::python {

// Python's own parts, given by set_loop_helpers().
struct LoopHelpers {
  PyObject* is_grad_enabled = nullptr;
  PyObject* is_loader_worker = nullptr;
  PyObject* watch_parameters = nullptr;
  PyObject* check_parameters = nullptr;
  PyObject* note_loader = nullptr;
  PyObject* watch_gradients = nullptr;
  PyObject* loss_of = nullptr;
  PyObject* is_acting = nullptr;
  PyObject* count_state = nullptr;
  PyObject* tensor_type = nullptr;
  PyObject* module_type = nullptr;
  bool in_process_group = false;  // spares other jobs that call
  bool steps_are_named = false;   // by --step-on
};
extern LoopHelpers loop_helpers;

// Holds an exception while more Python code runs. A later one, as from a signal, takes its place.
class HeldError {
 public:
  void take();
  // False if there was one.
  bool give_back();

 private:
  std::array<PyObject*, 3> parts_{};
};

// One Python thread: which hooked calls it is inside, and its steps.
class Loop final : public watch::StepRule::Sink {
 public:
  static Loop& here() {
    const PyThreadState* state = PyThreadState_Get();
    return state->id == last_thread_ ? *last_ : find(state);
  }

  // Calls `use(rule)`, unless the program makes its own steps. False with an exception set, which
  // may have been set before.
  template <class Use>
  bool tell(Use use) {
    leave_routine();
    return tell_of_act(use);
  }

  // For the calls that a routine may have. Each begins with begin_act(), and ends with end_act()
  // unless it fails.
  void begin_act(const Act::Facts& facts);
  void learn_from(const Work::Pass& pass);
  void record_found();
  template <class Use>
  bool end_act(Use use) {
    catch_up();
    routine.note_return();
    record_found();
    const bool fine = tell_of_act(use);
    routine.end_act();
    return fine;
  }
  template <class Use>
  bool tell_of_act(Use use) {
    if (!prepare()) return error_.give_back() && PyErr_Occurred() == nullptr;
    ++opaque;
    error_.take();
    use(rule_);
    --opaque;
    return error_.give_back();
  }

  [[nodiscard]] bool follows_routine() const {
    return routine.is_followed() && recording_ == auto_recording && !program_marks() &&
           opaque + forwards + updates == 0 && !loop_helpers.in_process_group;
  }
  // Whether this is the routine's next call, which has then begun. These two may set an exception.
  bool follow(const Act::Facts& facts);
  // False if the routine has been left since.
  bool end_followed_act();
  void leave_routine() {
    catch_up();
    routine.forget();
  }

  // Takes the exception that is set, if any, and raises it from the next `tell`.
  void postpone_error() { error_.take(); }

  static bool settle_all(bool failed);
  static bool withdraw_all();

  [[nodiscard]] bool wants_parameters() const {
    return !rule_.has_seen_optimizer() && !driven && !program_marks();
  }
  [[nodiscard]] bool has_stepped() const { return rule_.has_stepped(); }
  [[nodiscard]] const watch::StepRule& rule() const { return rule_; }

  // Null if steps are made in another way.
  watch::CallRule* call_rule();

  int opaque = 0;  // inside a call in which no other counts, such as a fetch
  int forwards = 0;
  int updates = 0;
  PyObject* update_scope = nullptr;
  PyObject* update_frame = nullptr;  // owned; the optimizer has failed if it is gone from the stack
  bool in_collective = false;
  bool driven = false;
  bool has_trained = false;  // since the last capture of a graph began

  // See direct_pass.hpp.
  struct DirectPass {
    bool is_open = false;
    const PyObject* frame = nullptr;  // only compared; null once it is freed
    PyObject* scope = nullptr;
    PyObject* module = nullptr;  // which that frame keeps
    watch::StepRule::Forward pass;
    explicit operator bool() const { return is_open; }
  };
  DirectPass direct;

  struct InputSizes {
    uint32_t recording = 0;
    int64_t first_bytes = 0;
    bool vary = false;
  };
  InputSizes inputs;

  // See requests.hpp.
  struct Request {
    watch::StepRule::Id model = 0;
    PyObject* stage = nullptr;
    int64_t start = 0;
    int64_t first_token = 0;
    int64_t passes = 0;
  };
  Request request;
  Work work;
  Routine routine;
  Work::Pass pass_left_open;  // that was in progress when the routine was left

  uint64_t passes_without_gradients = 0;                     // since the last with them
  std::map<watch::StepRule::Id, uint64_t> passes_of_models;  // in training mode, of the first few
  uint32_t recording_of_models = 0;

 private:
  using Name = watch::StepRule::Name;

  explicit Loop(const PyThreadState* thread) : thread_(thread) {}
  static Loop& find(const PyThreadState* state);
  static void destroy(PyObject* capsule);
  bool prepare();
  void catch_up() {
    if (routine.is_followed()) replay_routine();
  }
  void repeat(Act::Effects effects);
  void drop_routine() {
    routine = {};
    pass_left_open = {};
  }
  void replay_routine();
  void replay(const Act& act, Act::Side side);

  int64_t now() override;
  uint64_t begin(Name name, watch::StepRule::Number number, int64_t time) override;
  void end(Name name, uint64_t token, int64_t time) override;
  void withdraw(Name name, uint64_t token) override;
  void note_rule(std::string_view rule) override;
  Parameters check_parameters() override;

  static inline uint64_t last_thread_ = 0;
  static inline Loop* last_ = nullptr;

  const PyThreadState* thread_;
  uint32_t recording_ = 0;
  watch::StepRule rule_{*this};
  watch::CallRule calls_;
  uint64_t train_token_ = 0;
  const int64_t* replayed_time_ = nullptr;  // while it is set, the rule's steps are made already
  HeldError error_;
  std::string_view noted_rule_;
};

}  // namespace stepscope::python
