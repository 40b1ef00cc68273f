#include "python/auto/torch_calls.hpp"

#include <frameobject.h>

#include <string>
#include <utility>

#include "os/process.hpp"
#include "python/auto/direct_pass.hpp"
#include "python/auto/losses.hpp"
#include "python/auto/stacks.hpp"
#include "python/auto/turns.hpp"

namespace stepscope::python {
namespace {

using watch::StepRule;

int backward_passes = 0;  // in all threads

bool answers_true(PyObject* function) {
  return Owned(PyObject_CallNoArgs(function)).get() == Py_True;
}

// The launcher may kill this rank before the exception has ended it.
void note_collective_error() {
  constexpr size_t kLongest = 1024;
  if (PyErr_ExceptionMatches(PyExc_RuntimeError) == 0) return;
  std::array<PyObject*, 3> parts{};
  PyErr_Fetch(parts.data(), &parts[1], &parts[2]);
  PyErr_NormalizeException(parts.data(), &parts[1], &parts[2]);
  if (const Owned message(PyObject_Str(parts[1])); message) {
    const Text text(message.get());
    const stepscope_text bytes = text;
    const std::string said = std::string(Py_TYPE(parts[1])->tp_name) + ": " +
                             std::string(bytes.data, std::min(bytes.size, kLongest));
    stepscope_host_property(stepscope_str("collective_error"), {said.data(), said.size()});
    stepscope_host_property(stepscope_str("collective_error_ns"),
                            stepscope_str(std::to_string(os::wall_ns()).c_str()));
  }
  PyErr_Restore(parts[0], parts[1], parts[2]);
}

PyObject* fetch(const Call& call, PyObject* iterator) {
  Loop& loop = Loop::here();
  if (!loop.follows_routine() && (is_hidden(loop) || is_updating(loop))) return call();
  const Act::Facts facts{
      .kind = Act::Kind::fetch, .subject = id_of(iterator), .with_gradients = has_gradients()};

  // After any other error the step stays open, to show where the program died.
  bool ran_out = false;
  const auto run = [&] {
    if (iterator == nullptr) note_call(CallKind::data);
    PyObject* result = call();
    ran_out = result == nullptr && PyErr_ExceptionMatches(PyExc_StopIteration) != 0;
    return result;
  };
  const auto ended = [&](bool fine) {
    if (ran_out) loop.tell([](StepRule& rule) { rule.fetch_failed(); });
    if (!fine || iterator == nullptr) return loop.leave_routine();
    loop.work.note_fetch();
    loop.end_act([](StepRule&) {});
  };
  if (loop.follow(facts)) return inside_act(loop, Phase::data, loop.opaque, run, ended);
  loop.begin_act(facts);
  loop.tell_of_act([&](StepRule& rule) { rule.fetch(facts.subject, facts.with_gradients); });
  return inside(scope_of(Phase::data), loop.opaque, run, ended);
}

constexpr Act::Facts kBackward{.kind = Act::Kind::backward};

PyObject* follow_backward(Loop& loop, const Call& call) {
  if (PyErr_Occurred() != nullptr || !record_losses(call.arg(0))) return nullptr;
  loop.has_trained = true;
  if (takes_turns) tally_backward();
  const auto run = [&] {
    ++backward_passes;
    PyObject* result = call();
    --backward_passes;
    return result;
  };
  return inside_act(loop, Phase::backward, loop.opaque, run, [&](bool fine) {
    if (!fine) return;
    loop.work.after_backward(loop.pass_left_open, Py_None, true, Py_None);
    loop.end_act([](StepRule& rule) { rule.backward_ended(); });
  });
}

// That goes through torch.save too.
bool is_pickling_a_tensor() {
  PyObject* globals = PyEval_GetGlobals();
  PyObject* caller = globals != nullptr ? PyDict_GetItemString(globals, "__name__") : nullptr;
  return caller != nullptr && PyUnicode_Check(caller) &&
         PyUnicode_CompareWithASCIIString(caller, "torch.storage") == 0;
}

PyObject* plainly(const Call& call, PyObject* scope, CallKind kind) {
  Loop& loop = Loop::here();
  if (loop.opaque > 0 && kind == CallKind::checkpoint) return call();
  if (loop.opaque == 0 && loop.forwards == 0) is_in_direct_pass(loop);  // ends one that is over
  int depth = 0;
  const auto run = [&] {
    note_call(kind);
    PyObject* result = call();
    if (result == nullptr && kind == CallKind::collective) note_collective_error();
    return result;
  };
  return inside(scope, kind == CallKind::checkpoint ? loop.opaque : depth, run, [](bool) {});
}

}  // namespace

Owned attribute(PyObject* object, PyObject* name) {
  Owned found(PyObject_GetAttr(object, name));
  if (!found) PyErr_Clear();
  return found;
}

bool has_gradients() { return answers_true(loop_helpers.is_grad_enabled); }

bool is_on_stack(const PyObject* wanted) {
  Owned frame(Py_XNewRef(PyEval_GetFrame()));
  while (frame && frame.get() != wanted) {
    frame.reset(reinterpret_cast<PyObject*>(
        PyFrame_GetBack(reinterpret_cast<PyFrameObject*>(frame.get()))));
  }
  return frame != nullptr;
}

// A worker that was not forked inside the loader's own call has to be asked, once.
bool is_hidden(Loop& loop) {
  static uint32_t asked_in = 0;
  static bool in_worker = false;
  if (loop.opaque > 0 || loop.forwards > 0 || is_in_direct_pass(loop)) return true;
  if (std::exchange(asked_in, auto_recording) != auto_recording) {
    in_worker = answers_true(loop_helpers.is_loader_worker);
    PyErr_Clear();
  }
  return in_worker;
}

bool is_helping_backward(const Loop& loop) { return backward_passes > 0 && !loop.has_stepped(); }

PyObject* Call::keyword(const char* name) const {
  for (Py_ssize_t index = 0; keywords != nullptr && index < PyTuple_GET_SIZE(keywords); ++index) {
    if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, index), name) == 0) {
      return args[PyVectorcall_NARGS(count_and_flags) + index];
    }
  }
  return nullptr;
}

PyObject* around_new_epoch(const Call& call, PyObject* /*scope*/) {
  const bool noted = call.arg(0) == nullptr || is_hidden(Loop::here()) ||
                     Owned(PyObject_CallOneArg(loop_helpers.note_loader, call.arg(0)));
  return noted ? fetch(call, nullptr) : nullptr;
}

PyObject* around_fetch(const Call& call, PyObject* /*scope*/) { return fetch(call, call.arg(0)); }

PyObject* around_backward(const Call& call, PyObject* /*scope*/) {
  Loop& loop = Loop::here();
  // A model may take a gradient as a part of its own work, as one that computes forces does.
  const bool accumulates = call.keyword("accumulate_grad") == Py_True;
  if (loop.opaque > 0 || call.arg(0) == nullptr || is_helping_backward(loop)) return call();
  if ((loop.forwards > 0 || is_in_direct_pass(loop)) && !accumulates) return call();
  if (accumulates && loop.follow(kBackward)) return follow_backward(loop, call);
  const bool is_in_update = is_updating(loop);
  accumulates && !is_in_update ? loop.begin_act(kBackward) : loop.leave_routine();
  if (!is_in_update && loop.tell_of_act([](StepRule& rule) { rule.backward(); }) &&
      (!accumulates || record_losses(call.arg(0))) && loop.wants_parameters()) {
    Py_XDECREF(PyObject_CallOneArg(loop_helpers.watch_parameters, call.arg(0)));
  }
  loop.has_trained = true;
  if (accumulates && takes_turns) tally_backward();
  if (accumulates && !note_edge("backward")) return nullptr;
  const auto run = [&]() -> PyObject* {
    const Owned after(accumulates && loop_helpers.in_process_group
                          ? PyObject_CallOneArg(loop_helpers.watch_gradients, call.arg(0))
                          : Py_NewRef(Py_None));
    Work::Pass counted;
    if (!after || !loop.work.before_backward(loop, counted)) return nullptr;
    loop.learn_from(counted);
    ++backward_passes;
    Owned result(loop.work.after_backward(counted, call.arg(0), accumulates, call()));
    --backward_passes;
    if (!result && after.get() != Py_None) note_collective_error();
    if (after.get() == Py_None) return result.release();
    HeldError error;
    error.take();
    Py_XDECREF(PyObject_CallNoArgs(after.get()));
    error.take();
    return error.give_back() ? result.release() : nullptr;
  };
  return inside(scope_of(Phase::backward), loop.opaque, run, [&](bool fine) {
    if (fine && (!accumulates || note_edge("after_backward")))
      loop.end_act([](StepRule& rule) { rule.backward_ended(); });
  });
}

bool is_updating(Loop& loop) {
  if (loop.updates == 0) return false;
  if (loop.update_frame == nullptr || is_on_stack(loop.update_frame)) return true;
  loop.updates = 1;
  if (!end_update(loop, true)) PyErr_Clear();
  return false;
}

bool begin_update(Loop& loop, PyObject* optimizer, PyObject* frame) {
  if (is_updating(loop)) {
    ++loop.updates;
    return true;
  }
  const Act::Facts facts{.kind = Act::Kind::update, .subject = id_of(optimizer)};
  PyObject* scope = scope_of(Phase::optimizer);
  if (loop.follow(facts)) {
    if (PyErr_Occurred() != nullptr || !enter_own_scope(scope)) return false;
  } else {
    // A `forward` that updates the model is a whole loop, whose own passes count from now on.
    if (loop.forwards == 0) end_direct_pass(loop);
    loop.begin_act(facts);
    if (!loop.tell_of_act([&](StepRule& rule) { rule.update(facts.subject); }) ||
        !note_edge("optimizer", optimizer != nullptr ? optimizer : Py_None) ||
        !enter_own_scope(scope))
      return false;
    loop.work.note_update(facts.subject);
    loop.record_found();
  }
  loop.work.forget_batch();
  loop.has_trained = true;
  loop.updates = 1;
  loop.update_scope = scope;
  loop.update_frame = Py_XNewRef(frame);
  return true;
}

bool end_update(Loop& loop, bool failed) {
  if (loop.updates == 0) return true;
  if (--loop.updates > 0) return true;
  Py_CLEAR(loop.update_frame);
  const bool fine = exit_own_scope(std::exchange(loop.update_scope, nullptr), failed);
  if (failed || !fine) {
    loop.leave_routine();
    return fine;
  }
  if (loop.end_followed_act()) return PyErr_Occurred() == nullptr;
  return note_edge("after_optimizer") && loop.end_act([](StepRule& rule) { rule.update_ended(); });
}

// It counts as an update also when it finds an overflow and leaves the optimizer out.
PyObject* around_scaler(const Call& call, PyObject* /*scope*/) {
  Loop& loop = Loop::here();
  if (loop.opaque > 0) return call();
  if (!begin_update(loop, call.arg(1) != nullptr ? call.arg(1) : call.keyword("optimizer"),
                    nullptr))
    return nullptr;
  const int depth = loop.updates;
  int unused = 0;
  return inside(nullptr, unused, call, [&](bool fine) {
    loop.updates = depth;
    end_update(loop, !fine);
  });
}

// The closure's passes are not the optimizer's time.
PyObject* around_closure(const Call& call, PyObject* /*scope*/) {
  Loop& loop = Loop::here();
  if (loop.updates == 0) return call();
  loop.leave_routine();
  if (!exit_own_scope(std::exchange(loop.update_scope, nullptr), false)) return nullptr;
  const int updates = std::exchange(loop.updates, 0);
  PyObject* frame = std::exchange(loop.update_frame, nullptr);
  return inside(nullptr, loop.work.closures, call, [&](bool fine) {
    Py_XSETREF(loop.update_frame, frame);
    loop.updates = updates;
    PyObject* scope = fine ? scope_of(Phase::optimizer) : nullptr;
    if (enter_own_scope(scope)) loop.update_scope = scope;
  });
}

PyObject* around_checkpoint(const Call& call, PyObject* /*scope*/) {
  if (is_pickling_a_tensor()) return call();
  return plainly(call, scope_of(Phase::checkpoint), CallKind::checkpoint);
}

PyObject* around_tracing(const Call& call, PyObject* /*scope*/) {
  return inside(nullptr, Loop::here().opaque, call, [](bool) {});
}

// One collective may be made of others.
PyObject* around_collective(const Call& call, PyObject* scope) {
  Loop& loop = Loop::here();
  if (loop.in_collective) return call();
  loop.in_collective = true;
  PyObject* result = plainly(call, scope, CallKind::collective);
  loop.in_collective = false;
  return result;
}

}  // namespace stepscope::python
