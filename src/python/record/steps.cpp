// step(), mark_step(), set_step(), and what steps() calls.
#include "python/record/steps.hpp"

#include "format/bits.hpp"
#include "os/process.hpp"
#include "python/record/automatic.hpp"
#include "python/record/context_manager.hpp"
#include "python/record/devices.hpp"
#include "python/record/holds.hpp"
#include "python/record/lags.hpp"

namespace stepscope::python {
namespace {

struct StepArguments {
  PyObject* name = nullptr;
  int64_t number = STEPSCOPE_NEXT;
};

struct Step {
  PyObject base;
  StepArguments arguments;
  Holds holds;
};

PyTypeObject* step_type = nullptr;
PyObject* watcher = nullptr;
uint32_t steps_begun = 0;

Step& as_step(PyObject* self) { return *reinterpret_cast<Step*>(self); }

bool parse(const char* function, bool needs_number, PyObject* const* args, Py_ssize_t count,
           PyObject* keywords, StepArguments& parsed) {
  static constexpr std::array kNames{"number", "name"};
  std::array<PyObject*, kNames.size()> values{};
  if (!Signature{function, kNames, needs_number ? 1 : 0, 2}.parse(args, count, keywords,
                                                                  values.data())) {
    return false;
  }
  const auto [number, name] = values;
  parsed.name = is_given(name) ? name : nullptr;
  if (!check_str(parsed.name, "name")) return false;
  if (!is_given(number) && !needs_number) return true;
  if (PyIndex_Check(number) == 0) {
    PyErr_Format(PyExc_TypeError, "a step's number must be an int, not %s%s",
                 Py_TYPE(number)->tp_name,
                 PyUnicode_Check(number) ? "; give its name as name=" : "");
    return false;
  }
  parsed.number = PyLong_AsLongLong(number);
  return PyErr_Occurred() == nullptr;
}

// A framework may learn its rank only after the recording has begun.
bool note_group_if_due() {
  constexpr uint32_t kLongestPause = 1 << 16;
  if (!format::is_power_of_two(++steps_begun) || helpers.note_group == nullptr) [[likely]] {
    return true;
  }
  if (steps_begun == 2 * kLongestPause) steps_begun = kLongestPause;
  return Owned(PyObject_CallNoArgs(helpers.note_group)) != nullptr;
}

bool prepare_to_step() {
  if (!note_place() || !note_group_if_due()) return false;
  lend_steps_to_new_tasks();
  return true;
}

bool annotate(PyObject* name, int64_t fallback) {
  if (!profiler_traces()) return true;
  int64_t number = stepscope_host_open_step(Text(name));
  if (number == STEPSCOPE_NEXT) number = fallback;
  const Owned known(number != STEPSCOPE_NEXT ? PyLong_FromLongLong(number) : nullptr);
  return call_devices(Hook::annotate_step, {name, known.get()}) != nullptr;
}

// The allocators' counters are read while the step is still open.
bool before_end(PyObject* name, bool recorded) {
  recorded = recorded && recording();
  if (!frameworks_seen || (!recorded && profiler_is_tracing == nullptr)) return true;
  // After a step's work the caches are cold, and a call into Python takes several microseconds.
  if (profiler_is_tracing == nullptr && os::monotonic_ns() < device_counters_due) return true;
  const Owned pause(call_devices(Hook::before_step_end, {name, recorded ? Py_True : Py_False}));
  if (pause && PyLong_Check(pause.get())) {
    device_counters_due = os::monotonic_ns() + PyLong_AsLongLong(pause.get());
  }
  return pause != nullptr;
}

// As in stepscope._operators._requests.
enum class Edge : uint8_t { before, begun, ended, withdrawn };

[[gnu::noinline]] bool call_watcher(Edge edge, PyObject* name, stepscope_token token) {
  const int64_t number =
      edge == Edge::begun && recording() ? stepscope_host_open_step(Text(name)) : 0;
  const Owned kept(Py_NewRef(watcher));
  return Owned(PyObject_CallFunction(
             kept.get(), "iOKL", static_cast<int>(edge), name != nullptr ? name : Py_None,
             static_cast<unsigned long long>(token), static_cast<long long>(number))) != nullptr;
}

// A mark's token is 0.
bool tell_watcher(Edge edge, PyObject* name, stepscope_token token = 0) {
  if (watcher == nullptr) [[likely]] {
    return true;
  }
  return call_watcher(edge, name, token);
}

bool before_begin(PyObject* name) {
  static const uint32_t* const requests = stepscope_host_requests();
  static uint32_t seen = 0;
  const uint32_t now = __atomic_load_n(requests, __ATOMIC_RELAXED);
  if (now != seen && helpers.on_request != nullptr) [[unlikely]] {
    seen = now;
    if (!Owned(PyObject_CallNoArgs(helpers.on_request))) return false;
  }
  return memory_listeners.before_step(name) && tell_watcher(Edge::before, name);
}

// Nothing if an exception is set.
template <class Begin>
std::optional<stepscope_token> begin(const StepArguments& arguments, Begin begin_step) {
  if (!before_begin(arguments.name) || (wanted() && !prepare_to_step())) return std::nullopt;
  const stepscope_token token = wanted() ? begin_step(Text(arguments.name), arguments.number) : 0;
  if (annotate(arguments.name, arguments.number) &&
      (token == 0 || (tell_watcher(Edge::begun, arguments.name, token) &&
                      (!auto_on() || auto_listeners.after_step_begins(arguments.name)) &&
                      (!lags_wanted || note_lag(true))))) {
    return token;
  }
  stepscope_step_withdraw(token);
  return std::nullopt;
}

std::optional<stepscope_token> begin(const StepArguments& arguments) {
  if (auto_on() && !auto_listeners.before_marked_step()) return std::nullopt;
  return begin(arguments, stepscope_step_begin);
}

// A `time` other than 0 dates it back.
PyObject* end(stepscope_token token, PyObject* name, bool withdrawn, int64_t time = 0) {
  const bool ends_now = token != 0 && !withdrawn && time == 0;
  const bool fine = before_end(name, ends_now) && (!ends_now || !lags_wanted || note_lag(false));
  withdrawn ? stepscope_step_withdraw(token) : stepscope_host_step_end_at(token, time);
  const Edge edge = withdrawn ? Edge::withdrawn : Edge::ended;
  return fine && (token == 0 || tell_watcher(edge, name, token)) ? Py_NewRef(Py_None) : nullptr;
}

PyObject* make_step(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                    PyObject* keywords) {
  StepArguments arguments;
  if (!parse("step", false, args, count, keywords, arguments)) return nullptr;
  PyObject* self = PyType_GenericAlloc(step_type, 0);
  if (self != nullptr) as_step(self).arguments = {Py_XNewRef(arguments.name), arguments.number};
  return self;
}

PyObject* step_enter(PyObject* self, bool /*failed*/) {
  const auto token = begin(as_step(self).arguments);
  if (!token) return nullptr;
  as_step(self).holds.push(*token);
  Py_RETURN_NONE;
}

PyObject* step_exit(PyObject* self, bool /*failed*/) {
  return end(as_step(self).holds.pop().token, as_step(self).arguments.name, false);
}

void step_dealloc(PyObject* self) {
  if (as_step(self).holds.is_held()) exit_if_unwinding(self, step_exit);
  Py_XDECREF(as_step(self).arguments.name);
  as_step(self).holds.destroy();
  free_instance(self);
}

PyObject* mark_step(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                    PyObject* keywords) {
  StepArguments arguments;
  if (!parse("mark_step", false, args, count, keywords, arguments)) return nullptr;
  if (auto_on() && !auto_listeners.before_marked_step()) return nullptr;
  if ((wanted() && !prepare_to_step()) || !before_end(arguments.name, true)) return nullptr;
  if (lags_wanted && !note_lag(false)) return nullptr;
  if (wanted()) stepscope_mark_step(Text(arguments.name), arguments.number);
  if (!tell_watcher(Edge::ended, arguments.name) || !before_begin(arguments.name) ||
      !annotate(arguments.name, STEPSCOPE_NEXT) || !tell_watcher(Edge::begun, arguments.name) ||
      (auto_on() && !auto_listeners.after_step_begins(arguments.name))) {
    return nullptr;
  }
  Py_RETURN_NONE;
}

PyObject* set_step(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                   PyObject* keywords) {
  StepArguments arguments;
  if (!parse("set_step", true, args, count, keywords, arguments)) return nullptr;
  if (recording() && !note_place()) return nullptr;
  stepscope_set_step(Text(arguments.name), arguments.number);
  Py_RETURN_NONE;
}

PyObject* begin_step(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  StepArguments arguments;
  if (!parse("steps", false, args, count, nullptr, arguments)) return nullptr;
  const auto token = begin(arguments);
  return token ? PyLong_FromUnsignedLongLong(*token) : nullptr;
}

template <bool Withdrawn>
PyObject* end_step(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  if (count != 2 || !PyLong_CheckExact(args[0])) return PyErr_Format(PyExc_TypeError, "not a step");
  return end(PyLong_AsUnsignedLongLongMask(args[0]), args[1], Withdrawn);
}

PyObject* watch_steps(PyObject* /*module*/, PyObject* callback) {
  Py_XSETREF(watcher, is_given(callback) ? Py_NewRef(callback) : nullptr);
  Py_RETURN_NONE;
}

PyObject* has_open_step(PyObject* /*module*/, PyObject* name) {
  if (!check_str(name, "name") || (recording() && !note_place())) return nullptr;
  return PyBool_FromLong(stepscope_host_open_step(Text(name)) != STEPSCOPE_NEXT ? 1 : 0);
}

std::array<PyMethodDef, 9> step_functions{{
    {"has_open_step", has_open_step, METH_O, nullptr},
    {"watch_steps", watch_steps, METH_O, nullptr},
    {"step", as_method(make_step), METH_FASTCALL | METH_KEYWORDS,
     "step(number=None, name='step')\n--\n\nMake a `with` block one step."},
    {"mark_step", as_method(mark_step), METH_FASTCALL | METH_KEYWORDS,
     "mark_step(number=None, name='step')\n--\n\n"
     "End step `number` and begin the next. The first is timed from the start of recording."},
    {"set_step", as_method(set_step), METH_FASTCALL | METH_KEYWORDS,
     "set_step(number, name=None)\n--\n\n"
     "Give `number` to the open step, or else to the next, and count on from there."},
    {"begin_step", as_method(begin_step), METH_FASTCALL, "begin_step(number, name, /)\n--\n\n"},
    {"end_step", as_method(end_step<false>), METH_FASTCALL, "end_step(token, name, /)\n--\n\n"},
    {"withdraw_step", as_method(end_step<true>), METH_FASTCALL,
     "withdraw_step(token, name, /)\n--\n\n"},
}};

}  // namespace

std::optional<stepscope_token> begin_inferred_step(PyObject* name, int64_t number, int64_t time) {
  return begin({name, number}, [&](stepscope_text text, int64_t given) {
    return stepscope_host_inferred_step_begin(text, given, time);
  });
}

void end_inferred_step(stepscope_token token, PyObject* name, bool withdrawn, int64_t time) {
  Py_XDECREF(end(token, name, withdrawn, time));
}

bool add_steps(PyObject* module) {
  step_type = add_context_manager<step_enter, step_exit>(module, "stepscope.Step", sizeof(Step),
                                                         step_dealloc);
  return step_type != nullptr && PyModule_AddFunctions(module, step_functions.data()) == 0;
}

void count_steps_anew() { steps_begun = 0; }

}  // namespace stepscope::python
