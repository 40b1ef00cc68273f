#include "python/auto/torch_calls.hpp"

#include <frameobject.h>

#include <cmath>
#include <string>
#include <utility>

#include "os/process.hpp"
#include "python/auto/phases.hpp"
#include "python/auto/stacks.hpp"
#include "python/record/scopes.hpp"
#include "python/record/values.hpp"

namespace stepscope::python {
namespace {

using watch::StepRule;

int backward_passes = 0;  // in all threads

StepRule::Id id_of(const PyObject* object) { return reinterpret_cast<StepRule::Id>(object); }

// Null, with no exception, if it has none.
Owned attribute(PyObject* object, PyObject* name) {
  Owned found(PyObject_GetAttr(object, name));
  if (!found) PyErr_Clear();
  return found;
}

bool answers_true(PyObject* function) {
  return Owned(PyObject_CallNoArgs(function)).get() == Py_True;
}

bool has_gradients() { return answers_true(loop_helpers.is_grad_enabled); }

// `run` makes the call, and `ended` is told whether it succeeded.
template <class Run, class Ended>
PyObject* inside(PyObject* scope, int& depth, Run run, Ended ended) {
  if (PyErr_Occurred() != nullptr || !enter_own_scope(scope)) return nullptr;
  ++depth;
  PyObject* result = run();
  --depth;
  if (result == nullptr) note_failure_in(scope);
  HeldError error;
  error.take();
  exit_own_scope(scope, result == nullptr);
  error.take();
  ended(result != nullptr);
  error.take();
  if (error.give_back()) return result;
  Py_XDECREF(result);
  return nullptr;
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

// A worker that was not forked inside the loader's own call has to be asked, once.
bool is_hidden(Loop& loop) {
  static uint32_t asked_in = 0;
  static bool in_worker = false;
  if (loop.opaque > 0 || loop.forwards > 0) return true;
  if (std::exchange(asked_in, auto_recording) != auto_recording) {
    in_worker = answers_true(loop_helpers.is_loader_worker);
    PyErr_Clear();
  }
  return in_worker;
}

PyObject* fetch(const Call& call, PyObject* iterator) {
  Loop& loop = Loop::here();
  if (is_hidden(loop) || is_updating(loop)) return call();
  loop.tell([&](StepRule& rule) { rule.fetch(id_of(iterator), has_gradients()); });
  const auto run = [&] {
    if (iterator == nullptr) note_call(CallKind::data);
    return call();
  };
  return inside(scope_of(Phase::data), loop.opaque, run, [&](bool fine) {
    if (!fine) loop.tell([](StepRule& rule) { rule.fetch_failed(); });
  });
}

template <class Run>
PyObject* forward(Loop& loop, Phase phase, StepRule::Forward pass, Run run) {
  loop.tell([&](StepRule& rule) {
    pass.with_gradients = has_gradients();
    rule.forward(pass);
  });
  return inside(scope_of(phase), loop.forwards, run, [&](bool fine) {
    if (fine) loop.tell([](StepRule& rule) { rule.forward_ended(); });
  });
}

// Read from its dict, so that none of the module's own code runs.
struct ModuleFacts {
  explicit ModuleFacts(PyObject* module) {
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

  StepRule::Forward pass;
  bool is_replica;  // DataParallel runs it on a thread of its own
};

// Only a plain scalar, and only where reading it waits for nothing.
bool record_loss(PyObject* roots) {
  static const std::array names{
      PyUnicode_InternFromString("ndim"), PyUnicode_InternFromString("is_cpu"),
      PyUnicode_InternFromString("is_cuda"), PyUnicode_InternFromString("item"),
      PyUnicode_InternFromString("backpropagated_loss")};
  if (roots == nullptr || !PyTuple_Check(roots) || PyTuple_GET_SIZE(roots) != 1) return true;
  PyObject* loss = PyTuple_GET_ITEM(roots, 0);
  if (std::string_view(Py_TYPE(loss)->tp_name) != "Tensor") return true;
  const Owned axes = attribute(loss, names[0]);
  if (!axes || !PyLong_CheckExact(axes.get()) || PyLong_AsLong(axes.get()) != 0) return true;
  Owned value;
  if (attribute(loss, names[1]).get() == Py_True) {
    value.reset(PyObject_CallMethodNoArgs(loss, names[3]));
    PyErr_Clear();
    if (value && !PyFloat_Check(value.get())) return true;
  } else if (attribute(loss, names[2]).get() == Py_True) {
    value.reset(Py_NewRef(loss));
  }
  return !value ||
         Owned(record_value(names[4], nullptr, format::SeriesKind::summed_metric, value.get()));
}

bool is_on_stack(const PyObject* wanted) {
  Owned frame(Py_XNewRef(PyEval_GetFrame()));
  while (frame && frame.get() != wanted) {
    frame.reset(reinterpret_cast<PyObject*>(
        PyFrame_GetBack(reinterpret_cast<PyFrameObject*>(frame.get()))));
  }
  return frame != nullptr;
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

PyObject* around_module(ternaryfunc real, PyObject* module, PyObject* args, PyObject* keywords) {
  const auto run = [&] { return real(module, args, keywords); };
  Loop& loop = Loop::here();
  if (is_hidden(loop) || is_updating(loop)) return run();
  const ModuleFacts facts(module);
  // On a GPU, a pass that is computed again runs on one of autograd's threads.
  if (facts.is_replica || (backward_passes > 0 && !loop.has_stepped())) return run();
  return forward(loop, Phase::forward, facts.pass, run);
}

PyObject* around_compiled(const Call& call, PyObject* /*scope*/) {
  Loop& loop = Loop::here();
  if (is_hidden(loop) || is_updating(loop)) return call();
  return forward(loop, Phase::compiled, {.module = id_of(call.target), .helper = true}, call);
}

PyObject* around_backward(const Call& call, PyObject* /*scope*/) {
  Loop& loop = Loop::here();
  // A model may take a gradient as a part of its own work, as one that computes forces does.
  const bool accumulates = call.keyword("accumulate_grad") == Py_True;
  if (loop.opaque > 0 || (loop.forwards > 0 && !accumulates) || call.arg(0) == nullptr ||
      (backward_passes > 0 && !loop.has_stepped())) {
    return call();
  }
  if (!is_updating(loop) && loop.tell([](StepRule& rule) { rule.backward(); }) &&
      (!accumulates || record_loss(call.arg(0))) && loop.wants_parameters()) {
    Py_XDECREF(PyObject_CallOneArg(loop_helpers.watch_parameters, call.arg(0)));
  }
  const auto run = [&]() -> PyObject* {
    const Owned after(accumulates && loop_helpers.in_process_group
                          ? PyObject_CallOneArg(loop_helpers.watch_gradients, call.arg(0))
                          : Py_NewRef(Py_None));
    if (!after) return nullptr;
    ++backward_passes;
    Owned result(call());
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
    if (fine) loop.tell([](StepRule& rule) { rule.backward_ended(); });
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
  PyObject* scope = scope_of(Phase::optimizer);
  if (!loop.tell([&](StepRule& rule) { rule.update(id_of(optimizer)); }) || !enter_own_scope(scope))
    return false;
  loop.updates = 1;
  loop.update_scope = scope;
  loop.update_frame = Py_XNewRef(frame);
  return true;
}

bool end_update(Loop& loop, bool failed) {
  if (loop.updates == 0) return true;
  if (--loop.updates > 0) return true;
  Py_CLEAR(loop.update_frame);
  return exit_own_scope(std::exchange(loop.update_scope, nullptr), failed) &&
         (failed || loop.tell([](StepRule& rule) { rule.update_ended(); }));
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
  if (!exit_own_scope(std::exchange(loop.update_scope, nullptr), false)) return nullptr;
  const int updates = std::exchange(loop.updates, 0);
  PyObject* frame = std::exchange(loop.update_frame, nullptr);
  int unused = 0;
  return inside(nullptr, unused, call, [&](bool fine) {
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
