#include "python/auto/tracer_clock.hpp"

#include <utility>

#include "os/process.hpp"
#include "python/record/support.hpp"

namespace stepscope::python {
namespace {

constexpr uint64_t kFirstTimedStep = 8;
constexpr uint64_t kTimedSteps = 4;

struct Tracer {
  Py_tracefunc PyThreadState::* function;
  PyObject* PyThreadState::* object;
  Py_tracefunc real = nullptr;
};
thread_local std::array<Tracer, 2> tracers{
    {{&PyThreadState::c_tracefunc, &PyThreadState::c_traceobj},
     {&PyThreadState::c_profilefunc, &PyThreadState::c_profileobj}}};
thread_local int64_t timed_since = 0;
thread_local int64_t in_tracers = 0;

template <size_t kIndex>
int pass_on_timed(PyObject* object, PyFrameObject* frame, int event, PyObject* argument) {
  const int64_t began = os::monotonic_ns();
  const int result = tracers[kIndex].real(object, frame, event, argument);
  in_tracers += os::monotonic_ns() - began;
  return result;
}

}  // namespace

void time_native_tracers(uint64_t steps) {
  constexpr std::array<Py_tracefunc, 2> kTimed{pass_on_timed<0>, pass_on_timed<1>};
  if (steps != kFirstTimedStep && steps != kFirstTimedStep + kTimedSteps) return;
  PyThreadState* thread = PyThreadState_Get();
  std::string name;
  for (size_t index = 0; index < tracers.size(); ++index) {
    Py_tracefunc& installed = thread->*tracers.at(index).function;
    PyObject* object = thread->*tracers.at(index).object;
    if (installed == kTimed.at(index)) {
      installed = tracers.at(index).real;
      name = Py_TYPE(object)->tp_name;
    } else if (steps == kFirstTimedStep && installed != nullptr && object != nullptr &&
               !PyFunction_Check(object) && !PyMethod_Check(object) &&
               !PyCapsule_CheckExact(object) && !PyCFunction_Check(object)) {
      tracers.at(index).real = std::exchange(installed, kTimed.at(index));
    }
  }
  const int64_t now = os::monotonic_ns();
  const int64_t length = now - std::exchange(timed_since, now);
  const std::string facts =
      name + "\n" + std::to_string(std::exchange(in_tracers, 0)) + "\n" + std::to_string(length);
  if (!name.empty() && steps != kFirstTimedStep && !name.starts_with("stepscope"))
    stepscope_host_property(stepscope_str("native_tracer"), {facts.data(), facts.size()});
}

}  // namespace stepscope::python
