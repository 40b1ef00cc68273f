// step(), mark_step(), set_step(), and what steps() calls.
#include <optional>

#include "python/record/context_manager.hpp"
#include "python/record/holds.hpp"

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

bool prepare_to_step() {
  if (!note_place()) return false;
  lend_steps_to_new_tasks();
  return true;
}

// Nothing if an exception is set.
std::optional<stepscope_token> begin(const StepArguments& arguments) {
  if (!recording()) return 0;
  if (!prepare_to_step()) return std::nullopt;
  return stepscope_step_begin(Text(arguments.name), arguments.number);
}

PyObject* make_step(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                    PyObject* keywords) {
  StepArguments arguments;
  if (!parse("step", false, args, count, keywords, arguments)) return nullptr;
  PyObject* self = PyType_GenericAlloc(step_type, 0);
  if (self != nullptr) as_step(self).arguments = {Py_XNewRef(arguments.name), arguments.number};
  return self;
}

PyObject* step_enter(PyObject* self) {
  const auto token = begin(as_step(self).arguments);
  if (!token) return nullptr;
  as_step(self).holds.push(*token);
  Py_RETURN_NONE;
}

PyObject* step_exit(PyObject* self) {
  stepscope_step_end(as_step(self).holds.pop());
  Py_RETURN_NONE;
}

void step_dealloc(PyObject* self) {
  Py_XDECREF(as_step(self).arguments.name);
  as_step(self).holds.destroy();
  free_instance(self);
}

PyObject* mark_step(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                    PyObject* keywords) {
  StepArguments arguments;
  if (!parse("mark_step", false, args, count, keywords, arguments)) return nullptr;
  if (recording()) {
    if (!prepare_to_step()) return nullptr;
    stepscope_mark_step(Text(arguments.name), arguments.number);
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

template <void (*End)(stepscope_token) noexcept>
PyObject* with_token(PyObject* /*module*/, PyObject* token) {
  if (PyLong_CheckExact(token)) End(PyLong_AsUnsignedLongLongMask(token));
  Py_RETURN_NONE;
}

std::array<PyMethodDef, 7> functions{{
    {"step", as_method(make_step), METH_FASTCALL | METH_KEYWORDS,
     "step(number=None, name='step')\n--\n\nMake a `with` block one step."},
    {"mark_step", as_method(mark_step), METH_FASTCALL | METH_KEYWORDS,
     "mark_step(number=None, name='step')\n--\n\n"
     "End step `number` and begin the next. The first is timed from the start of recording."},
    {"set_step", as_method(set_step), METH_FASTCALL | METH_KEYWORDS,
     "set_step(number, name=None)\n--\n\n"
     "Give `number` to the open step, or else to the next, and count on from there."},
    {"begin_step", as_method(begin_step), METH_FASTCALL, "begin_step(number, name, /)\n--\n\n"},
    {"end_step", with_token<stepscope_step_end>, METH_O, "end_step(token, /)\n--\n\n"},
    {"withdraw_step", with_token<stepscope_step_withdraw>, METH_O,
     "withdraw_step(token, /)\n--\n\n"},
}};

}  // namespace

bool add_steps(PyObject* module) {
  step_type = add_context_manager<step_enter, step_exit>(module, "stepscope.Step", sizeof(Step),
                                                         step_dealloc);
  return step_type != nullptr && PyModule_AddFunctions(module, functions.data()) == 0;
}

}  // namespace stepscope::python
