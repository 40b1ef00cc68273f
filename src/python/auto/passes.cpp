#include "python/auto/passes.hpp"

#include <algorithm>
#include <utility>

#include "format/bits.hpp"
#include "python/auto/direct_pass.hpp"
#include "python/auto/requests.hpp"
#include "python/auto/turns.hpp"
#include "python/record/values.hpp"

namespace stepscope::python {
namespace {

using watch::StepRule;

Inputs inputs_of(const Call& call) {
  Inputs inputs;
  const Py_ssize_t positional = PyVectorcall_NARGS(call.count_and_flags);
  for (Py_ssize_t at = 0; at < positional; ++at) inputs.add(nullptr, call.args[at]);
  for (Py_ssize_t at = 0; call.keywords != nullptr && at < PyTuple_GET_SIZE(call.keywords); ++at)
    inputs.add(PyTuple_GET_ITEM(call.keywords, at), call.args[positional + at]);
  return inputs;
}

// Lets the diagnosis tell a pass over a whole prompt from a stall. A program whose inputs all have
// one size gets no such metric. `input` may be null.
void record_input_size(Loop& loop, PyObject* input) {
  static PyObject* const nbytes = PyUnicode_InternFromString("nbytes");
  static PyObject* const name = PyUnicode_InternFromString("input_bytes");
  static PyObject* const unit = PyUnicode_InternFromString("B");
  if (input == nullptr || PyErr_Occurred() != nullptr) return;
  const Owned size = attribute(input, nbytes);
  if (!size || !PyLong_CheckExact(size.get())) return;
  const int64_t bytes = PyLong_AsLongLong(size.get());
  if (std::exchange(loop.inputs.recording, auto_recording) != auto_recording) {
    loop.inputs.first_bytes = bytes;
    loop.inputs.vary = false;
  }
  loop.inputs.vary =
      loop.inputs.vary || loop.request.model != 0 || bytes != loop.inputs.first_bytes;
  const Owned value(loop.inputs.vary ? PyFloat_FromDouble(static_cast<double>(bytes)) : nullptr);
  if (value) Py_XDECREF(record_value(name, unit, format::SeriesKind::summed_metric, value.get()));
}

// Python looks at the code around the pass, and ever less often in a loop that only infers.
bool is_acting(Loop& loop, const StepRule& rule) {
  return rule.is_free_for_rollout() && format::is_power_of_two(++loop.passes_without_gradients) &&
         Owned(PyObject_CallNoArgs(loop_helpers.is_acting)).get() == Py_True;
}

// At each doubling of its passes, so that a long run pays for it a few dozen times.
uint64_t* count_state(Loop& loop, PyObject* model) {
  constexpr size_t kMostModels = 8;
  constexpr uint64_t kFirst = 8;
  auto& models = loop.passes_of_models;
  if (std::exchange(loop.recording_of_models, auto_recording) != auto_recording) models.clear();
  if (models.size() >= kMostModels && !models.contains(id_of(model))) return nullptr;
  uint64_t& passes = ++models[id_of(model)];
  if (passes >= kFirst && format::is_power_of_two(passes) && PyErr_Occurred() == nullptr)
    Py_XDECREF(PyObject_CallFunction(loop_helpers.count_state, "OK", model, passes));
  return &passes;
}

template <class Run>
PyObject* forward(Loop& loop, Phase phase, PyObject* model, StepRule::Forward pass,
                  const Inputs& inputs, Run run) {
  if (!before_pass_of_request(loop, pass)) return nullptr;
  bool is_inference = false;
  loop.tell_of_act([&](StepRule& rule) {
    tell_of_pass(loop, rule, pass);
    is_inference = !pass.with_gradients && !pass.helper && !rule.is_in_rollout();
  });
  if (takes_turns && !pass.helper) tally_pass(inputs, pass.with_gradients);
  if (is_inference && loop.request.passes <= 1) record_input_size(loop, inputs.first);
  const auto run_and_count = [&]() -> PyObject* {
    Work::Pass counted;
    if (!loop.work.before_pass(loop, model, pass, inputs, counted)) return nullptr;
    loop.learn_from(counted);
    return loop.work.after_pass(counted, run());
  };
  return inside(scope_of(phase), loop.forwards, run_and_count, [&](bool fine) {
    if (fine) loop.end_act([](StepRule& rule) { rule.forward_ended(); });
  });
}

template <class Run>
PyObject* follow_pass(Loop& loop, bool is_helper, const Inputs& inputs, Run run) {
  if (PyErr_Occurred() != nullptr) return nullptr;
  if (takes_turns && !is_helper) tally_pass(inputs, true);
  if (const Act* act = loop.routine.entered(); act != nullptr && act->notes_batch)
    loop.work.note_batch(inputs.batch);
  return inside_act(loop, Phase::forward, loop.forwards, run, [&](bool fine) {
    if (!fine) return;
    loop.work.after_pass(loop.pass_left_open, Py_None);
    loop.end_act([](StepRule& rule) { rule.forward_ended(); });
  });
}

template <class Run>
PyObject* outermost_pass(Loop& loop, PyObject* module, StepRule::Forward pass, const Inputs& inputs,
                         Run run) {
  pass.with_gradients = has_gradients();
  const Act::Facts facts{.kind = Act::Kind::pass,
                         .subject = pass.module,
                         .with_gradients = pass.with_gradients,
                         .training = pass.training,
                         .helper = pass.helper,
                         .has_last_batch = loop.work.is_last_batch(inputs.batch),
                         .changes_of_models = changes_of_models,
                         .inputs = inputs.form};
  if (loop.follow(facts)) return follow_pass(loop, pass.helper, inputs, run);
  uint64_t* passes = !pass.helper && pass.training ? count_state(loop, module) : nullptr;
  if (!pass.helper && !note_edge("forward", module)) return nullptr;
  Owned reference = weak_reference(module);
  loop.begin_act(facts);
  if (Act* act = loop.routine.learned_act()) {
    act->counts[0] = passes;
    act->module = std::move(reference);
  }
  reference = nullptr;  // nothing may need a destructor during the call
  return forward(loop, Phase::forward, module, pass, inputs, run);
}

template <class Read, class Run>
PyObject* call_of_module(PyObject* module, Read read_inputs, Run run) {
  Loop& loop = Loop::here();
  if (!is_in_direct_pass(loop)) {
    if (is_hidden(loop) || is_updating(loop)) return run();
    const ModuleFacts facts(module);
    if (facts.is_replica || is_helping_backward(loop)) return run();
    if (!begin_direct_pass_if_any(loop)) return nullptr;
    const Inputs inputs = facts.pass.helper && !loop.direct ? Inputs() : read_inputs();
    if (!loop.direct) return outermost_pass(loop, module, facts.pass, inputs, run);
    if (loop.direct.pass.module != 0 && !loop.direct.pass.with_gradients) {
      record_input_size(loop, inputs.first);
    }
    if (!loop.work.note_pass(loop, loop.direct.module, loop.direct.pass, inputs)) return nullptr;
    loop.record_found();
  }
  return inside(nullptr, loop.forwards, run, [](bool) {});
}

}  // namespace

void tell_of_pass(Loop& loop, StepRule& rule, StepRule::Forward pass) {
  static PyObject* const unit = PyUnicode_InternFromString("passes");
  static PyObject* const one = PyLong_FromLong(1);
  if (pass.with_gradients) loop.passes_without_gradients = 0;
  pass.acts = !pass.with_gradients && !pass.helper && is_acting(loop, rule);
  loop.postpone_error();
  rule.forward(pass);
  // Episodes differ in length, and a long one is no stall.
  if (rule.is_in_rollout() && !pass.helper)
    Py_XDECREF(record_value(unit, nullptr, format::SeriesKind::work, one));
  loop.postpone_error();
}

ModuleFacts::ModuleFacts(PyObject* module) {
  static const std::array keys{
      PyUnicode_InternFromString("_modules"), PyUnicode_InternFromString("_parameters"),
      PyUnicode_InternFromString("training"), PyUnicode_InternFromString("_is_replica")};
  const Owned state(PyObject_GenericGetDict(module, nullptr));
  const auto get = [&](size_t key) {
    return state ? PyDict_GetItem(state.get(), keys.at(key)) : nullptr;
  };
  const auto is_empty = [&](size_t key) {
    PyObject* table = get(key);
    return table != nullptr && PyDict_Check(table) && PyDict_GET_SIZE(table) == 0;
  };
  PyErr_Clear();
  pass = {.module = id_of(module),
          .helper = is_empty(0) && is_empty(1),
          .training = get(2) != Py_False};
  is_replica = get(3) == Py_True;
}

PyObject* around_module(ternaryfunc real, PyObject* module, PyObject* args, PyObject* keywords) {
  const auto read_inputs = [&] {
    Inputs inputs;
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(args); ++at)
      inputs.add(nullptr, PyTuple_GET_ITEM(args, at));
    PyObject* name = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; keywords != nullptr && PyDict_Next(keywords, &at, &name, &value) != 0;)
      inputs.add(name, value);
    return inputs;
  };
  return call_of_module(module, read_inputs, [&] { return real(module, args, keywords); });
}

PyObject* around_method_of_module(vectorcallfunc real, const Call& call) {
  const auto run = [&] {
    return real(call.target, call.args, call.count_and_flags, call.keywords);
  };
  if (call.arg(0) == nullptr || !is_module(call.arg(0))) return run();
  return call_of_module(call.arg(0), [&] { return inputs_of(call); }, run);
}

PyObject* around_compiled(const Call& call, PyObject* /*scope*/) {
  Loop& loop = Loop::here();
  if (!is_in_direct_pass(loop)) {
    if (is_hidden(loop) || is_updating(loop)) return call();
    if (!begin_direct_pass_if_any(loop)) return nullptr;
    if (!loop.direct) {
      if (!note_edge("forward")) return nullptr;
      loop.leave_routine();
      const StepRule::Forward pass{.module = id_of(call.target),
                                   .with_gradients = has_gradients(),
                                   .helper = true,
                                   .is_compiled = true};
      return forward(loop, Phase::compiled, call.target, pass, inputs_of(call), call);
    }
  }
  return inside(nullptr, loop.forwards, call, [](bool) {});
}

}  // namespace stepscope::python
