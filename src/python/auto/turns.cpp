#include "python/auto/turns.hpp"

#include <cstdlib>

#include "python/auto/stacks.hpp"
#include "python/auto/torch_calls.hpp"
#include "python/record/devices.hpp"

namespace stepscope::python {

bool takes_turns = false;

namespace {

// A step that C++ has made may end without the GIL.
int on_turn(int event) {
  if (Py_IsInitialized() == 0 || PyGILState_Check() == 0) return 1;
  if (event == STEPSCOPE_TURN_QUIT) finish_stacks();
  if (event != STEPSCOPE_TURN_DRAIN || !frameworks_seen) return 1;
  HeldError earlier;
  earlier.take();
  const bool may_not = call_devices(Hook::wait, {Py_None}).get() == Py_False;
  PyErr_Clear();  // a device's error comes again at the program's next call
  earlier.give_back();
  return may_not ? 0 : 1;
}

}  // namespace

void tally_pass(PyObject* input, bool with_gradients) {
  static PyObject* const name = PyUnicode_InternFromString("shape");
  stepscope_host_tally(stepscope_str(with_gradients ? "(passes)" : "(eval passes)"), 1);
  const Owned shape =
      input != nullptr && PyErr_Occurred() == nullptr ? attribute(input, name) : nullptr;
  if (!shape || !PyTuple_Check(shape.get()) || PyTuple_GET_SIZE(shape.get()) < 2) return;
  if (PyObject* rows = PyTuple_GET_ITEM(shape.get(), 0); PyLong_CheckExact(rows)) {
    stepscope_host_tally(stepscope_str(with_gradients ? "(samples)" : "(eval samples)"),
                         PyLong_AsDouble(rows));
  }
}

void hook_turns() {
  takes_turns = std::getenv("STEPSCOPE_AB") != nullptr;
  stepscope_host_hook_turns(on_turn);
}

}  // namespace stepscope::python
