#include "python/auto/loop.hpp"

#include <algorithm>
#include <utility>

#include "os/process.hpp"
#include "python/auto/direct_pass.hpp"
#include "python/auto/phases.hpp"
#include "python/auto/stacks.hpp"
#include "python/record/steps.hpp"

namespace stepscope::python {

LoopHelpers loop_helpers;

namespace {

using watch::StepRule;

constexpr const char* kKey = "stepscope.loop";
constexpr std::string_view kRuleProperty = "step_rule";

// Never destroyed, as threads may end while the process exits.
std::vector<Loop*>& loops = *new std::vector<Loop*>;
std::array<PyObject*, 4> step_names{};

PyObject* name_of(StepRule::Name name) { return step_names.at(static_cast<size_t>(name)); }

uint32_t ruled_recording = 0;  // the last for which a rule was noted

void set_rule(std::string_view rule) {
  // A recording that has also trained, earlier or on another thread, keeps that rule.
  if (std::exchange(ruled_recording, auto_recording) == auto_recording && rule == "inference")
    return;
  stepscope_host_property({kRuleProperty.data(), kRuleProperty.size()}, {rule.data(), rule.size()});
}

PyObject* none_if(bool fine) { return fine ? Py_NewRef(Py_None) : nullptr; }

// Another thread may end while one's steps are being ended.
template <class Use>
bool tell_each(Use use) {
  bool fine = true;
  for (Loop* loop : std::vector(loops)) {
    if (std::ranges::count(loops, loop) > 0) fine = loop->tell(use);
  }
  return fine;
}

PyObject* set_auto(PyObject* /*module*/, PyObject* on) {
  auto_recording = on == Py_True ? __atomic_load_n(recording_flag, __ATOMIC_RELAXED) : 0;
  if (on == Py_True) unmute_phases();
  Py_RETURN_NONE;
}

PyObject* is_auto(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(auto_on() ? 1 : 0);
}

PyObject* count_acts_followed(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyLong_FromUnsignedLongLong(acts_followed);
}

PyObject* set_loop_helpers(PyObject* /*module*/, PyObject* args) {
  LoopHelpers& to = loop_helpers;
  if (PyArg_ParseTuple(args, "OOOOOOOOOOO", &to.is_grad_enabled, &to.is_loader_worker,
                       &to.watch_parameters, &to.check_parameters, &to.note_loader,
                       &to.watch_gradients, &to.loss_of, &to.is_acting, &to.count_state,
                       &to.tensor_type, &to.module_type) == 0) {
    return nullptr;
  }
  Py_INCREF(args);  // keeps them for good
  Py_RETURN_NONE;
}

PyObject* set_in_process_group(PyObject* /*module*/, PyObject* inside) {
  loop_helpers.in_process_group = inside == Py_True;
  Py_RETURN_NONE;
}

PyObject* expect_named_steps(PyObject* /*module*/, PyObject* /*unused*/) {
  loop_helpers.steps_are_named = true;
  Py_RETURN_NONE;
}

PyObject* settle_steps(PyObject* /*module*/, PyObject* failed) {
  // After a failure it stays open, to show where the program died.
  if (failed != Py_True) end_direct_pass(Loop::here());
  return none_if(Loop::settle_all(failed == Py_True));
}

PyObject* drive_steps(PyObject* /*module*/, PyObject* trainer) {
  Loop& loop = Loop::here();
  const bool driven = is_given(trainer);
  return none_if(loop.tell([&](StepRule& rule) {
    loop.driven = driven;
    rule.set_driven(driven);
    if (!driven) return;
    const Text name(trainer);
    const stepscope_text bytes = name;
    set_rule({bytes.data, bytes.size});
  }));
}

PyObject* drive_begin(PyObject* /*module*/, PyObject* args) {
  int training = 0;
  long long number = STEPSCOPE_NEXT;
  if (PyArg_ParseTuple(args, "p|L", &training, &number) == 0) return nullptr;
  return none_if(Loop::here().tell([&](StepRule& rule) {
    rule.drive_begin(training != 0 ? StepRule::Name::train : StepRule::Name::eval, number);
  }));
}

PyObject* drive_end(PyObject* /*module*/, PyObject* training) {
  return none_if(Loop::here().tell([&](StepRule& rule) {
    rule.drive_end(training == Py_True ? StepRule::Name::train : StepRule::Name::eval);
  }));
}

PyObject* change_opacity(PyObject* /*module*/, PyObject* deeper) {
  Loop& loop = Loop::here();
  loop.opaque = std::max(loop.opaque + (deeper == Py_True ? 1 : -1), 0);
  Py_RETURN_NONE;
}

PyObject* forget_batches(PyObject* /*module*/, PyObject* /*unused*/) {
  for (Loop* loop : loops) loop->work.forget_batch();
  Py_RETURN_NONE;
}

std::array<PyMethodDef, 13> loop_functions{{
    {"forget_batches", forget_batches, METH_NOARGS, nullptr},
    {"acts_followed", count_acts_followed, METH_NOARGS, nullptr},
    {"set_auto", set_auto, METH_O, nullptr},
    {"is_auto", is_auto, METH_NOARGS, nullptr},
    {"set_loop_helpers", set_loop_helpers, METH_VARARGS, nullptr},
    {"set_in_process_group", set_in_process_group, METH_O, nullptr},
    {"expect_named_steps", expect_named_steps, METH_NOARGS, nullptr},
    {"settle_steps", settle_steps, METH_O, nullptr},
    {"drive_steps", drive_steps, METH_O, nullptr},
    {"drive_begin", drive_begin, METH_VARARGS, nullptr},
    {"drive_end", drive_end, METH_O, nullptr},
    {"hide_phases", change_opacity, METH_O, nullptr},
}};

}  // namespace

void HeldError::take() {
  if (PyErr_Occurred() == nullptr) return;
  const std::array<PyObject*, 3> earlier = parts_;
  PyErr_Fetch(parts_.data(), &parts_[1], &parts_[2]);
  for (PyObject* part : earlier) Py_XDECREF(part);
}

bool HeldError::give_back() {
  if (parts_[0] == nullptr) return true;
  const std::array<PyObject*, 3> parts = std::exchange(parts_, {});
  PyErr_Restore(parts[0], parts[1], parts[2]);
  return false;
}

// It lives in the thread's own dict, so it ends with the thread and under the GIL.
Loop& Loop::find(const PyThreadState* state) {
  const auto known = std::ranges::find(loops, state, &Loop::thread_);
  Loop* loop = known != loops.end() ? *known : loops.emplace_back(new Loop(state));
  if (loop->recording_ == 0 && PyThreadState_GetDict() != nullptr &&
      PyDict_GetItemString(PyThreadState_GetDict(), kKey) == nullptr) {
    HeldError earlier;
    earlier.take();
    PyObject* capsule = PyCapsule_New(loop, kKey, nullptr);
    if (capsule != nullptr && PyDict_SetItemString(PyThreadState_GetDict(), kKey, capsule) == 0) {
      PyCapsule_SetDestructor(capsule, destroy);
    }
    Py_XDECREF(capsule);
    PyErr_Clear();
    earlier.give_back();
  }
  last_thread_ = state->id;
  return *(last_ = loop);
}

void Loop::destroy(PyObject* capsule) {
  auto* loop = static_cast<Loop*>(PyCapsule_GetPointer(capsule, kKey));
  const bool own_thread = loop->thread_ == PyThreadState_Get();
  if (own_thread) end_direct_pass(*loop);
  if (own_thread && loop->recording_ != 0 &&
      !loop->tell([](StepRule& rule) { rule.settle(false); }))
    PyErr_Clear();
  forget_thread(loop->thread_);
  std::erase(loops, loop);
  last_thread_ = 0;
  // Another thread's state is cleared while that thread may still be inside a hooked call.
  if (own_thread && loop->opaque == 0) delete loop;
}

bool Loop::prepare() {
  const uint32_t recording = __atomic_load_n(recording_flag, __ATOMIC_RELAXED);
  if (recording == 0 || program_marks()) return false;
  if (std::exchange(recording_, recording) != recording) {
    rule_ = StepRule(*this);
    calls_ = {};
    drop_routine();
    rule_.set_driven(driven);
    noted_rule_ = {};
  }
  return true;
}

watch::CallRule* Loop::call_rule() {
  return prepare() && !driven && !has_stepped() && !loop_helpers.steps_are_named ? &calls_
                                                                                 : nullptr;
}

bool Loop::settle_all(bool failed) {
  return tell_each([&](StepRule& rule) { rule.settle(failed); });
}

bool Loop::withdraw_all() {
  return tell_each([](StepRule& rule) { rule.withdraw_all(); });
}

int64_t Loop::now() {
  if (replayed_time_ != nullptr) return *replayed_time_;
  const int64_t time = os::monotonic_ns();
  routine.note_time(time);
  return time;
}

uint64_t Loop::begin(Name name, StepRule::Number number, int64_t time) {
  if (replayed_time_ != nullptr) return train_token_;
  const auto token = begin_inferred_step(name_of(name), number.value_or(STEPSCOPE_NEXT), time);
  error_.take();
  if (name == Name::train) train_token_ = token.value_or(0);
  if (routine.is_followed()) return train_token_;
  name == Name::train&& time == StepRule::kNow ? routine.note_step_begins(os::monotonic_ns())
                                               : routine.forget();
  return token.value_or(0);
}

void Loop::end(Name name, uint64_t token, int64_t time) {
  if (replayed_time_ != nullptr) return;
  end_inferred_step(token, name_of(name), false, time);
  error_.take();
  Act::Effects* effects = routine.learned_effects();
  if (effects == nullptr) return;
  const bool is_plain = name == Name::train && time == StepRule::kNow && !effects->begins_step;
  is_plain ? void(effects->ends_step = true) : routine.forget();
}

void Loop::withdraw(Name name, uint64_t token) {
  routine.forget();
  end_inferred_step(token, name_of(name), true, StepRule::kNow);
  error_.take();
}

void Loop::note_rule(std::string_view rule) {
  if (std::exchange(noted_rule_, rule).data() != rule.data()) set_rule(rule);
}

Loop::Parameters Loop::check_parameters() {
  const Owned answer(PyObject_CallNoArgs(loop_helpers.check_parameters));
  error_.take();
  return answer.get() == Py_True    ? Parameters::changed
         : answer.get() == Py_False ? Parameters::same
                                    : Parameters::same_beside_optimizer;
}

bool before_marked_step() {
  if (program_marks()) return true;
  set_rule("marks");
  return Loop::withdraw_all();
}

bool add_loops(PyObject* module) {
  std::ranges::transform(std::array{"train", "eval", "generate", "rollout"}, step_names.begin(),
                         PyUnicode_InternFromString);
  return PyErr_Occurred() == nullptr && PyModule_AddFunctions(module, loop_functions.data()) == 0;
}

}  // namespace stepscope::python
