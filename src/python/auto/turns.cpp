#include "python/auto/turns.hpp"

#include <atomic>
#include <cstdlib>

#include "python/auto/stacks.hpp"
#include "python/auto/torch_calls.hpp"
#include "python/record/devices.hpp"

namespace stepscope::python {

bool takes_turns = false;

namespace {

// They are handed over at a block's edges, so that counting is no part of what is timed.
enum Tally : uint8_t { kPasses, kSamples, kEvalPasses, kEvalSamples, kBackwardPasses };
constexpr std::array kTallyNames{"(passes)", "(samples)", "(eval passes)", "(eval samples)",
                                 "(backward passes)"};
std::array<std::atomic<int64_t>, kTallyNames.size()> tallies{};

void hand_over_tallies() {
  for (size_t index = 0; index < tallies.size(); ++index) {
    if (const int64_t amount = tallies.at(index).exchange(0); amount != 0)
      stepscope_host_tally(stepscope_str(kTallyNames.at(index)), static_cast<double>(amount));
  }
}

// 0 unless it is a batch.
int64_t rows_of_first(const Inputs& inputs) {
  static PyObject* const name = PyUnicode_InternFromString("shape");
  if (inputs.first == nullptr || PyErr_Occurred() != nullptr) return 0;
  if (inputs.first == inputs.batch)
    return inputs.form.dimensions < 2 ? 0 : static_cast<int64_t>(inputs.form.size.rows);
  const Owned shape = attribute(inputs.first, name);
  if (!shape || !PyTuple_Check(shape.get()) || PyTuple_GET_SIZE(shape.get()) < 2) return 0;
  PyObject* rows = PyTuple_GET_ITEM(shape.get(), 0);
  return PyLong_CheckExact(rows) ? PyLong_AsLongLong(rows) : 0;
}

// A step that C++ has made may end without the GIL.
int on_turn(int event) {
  hand_over_tallies();
  if (Py_IsInitialized() == 0 || PyGILState_Check() == 0) return STEPSCOPE_NOTHING_TO_DRAIN;
  if (event == STEPSCOPE_TURN_QUIT) finish_stacks();
  if (event != STEPSCOPE_TURN_DRAIN || !frameworks_seen) return STEPSCOPE_NOTHING_TO_DRAIN;
  HeldError earlier;
  earlier.take();
  const Owned answer = call_devices(Hook::drain, {});
  PyErr_Clear();  // a device's error comes again at the program's next call
  earlier.give_back();
  return answer.get() == Py_False  ? STEPSCOPE_NOT_NOW
         : answer.get() == Py_None ? STEPSCOPE_NOTHING_TO_DRAIN
                                   : STEPSCOPE_DRAINED;
}

}  // namespace

void tally_pass(const Inputs& inputs, bool with_gradients) {
  ++tallies[with_gradients ? kPasses : kEvalPasses];
  tallies[with_gradients ? kSamples : kEvalSamples] += rows_of_first(inputs);
}

void tally_backward() { ++tallies[kBackwardPasses]; }

void hook_turns() {
  takes_turns = std::getenv("STEPSCOPE_AB") != nullptr;
  stepscope_host_hook_turns(on_turn);
}

}  // namespace stepscope::python
