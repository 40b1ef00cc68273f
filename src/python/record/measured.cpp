#include "python/record/measured.hpp"

#include "python/record/devices.hpp"

namespace stepscope::python {
namespace {

constexpr unsigned kAnyMemory = STEPSCOPE_MEASURE_MEMORY | STEPSCOPE_MEASURE_PEAK_MEMORY;

bool read_switch(PyObject* value, const char* name, const char* allowed, unsigned flag,
                 unsigned& measures) {
  if (value == Py_True) measures |= flag;
  if (!is_given(value) || PyBool_Check(value)) return true;
  PyErr_Format(PyUnicode_Check(value) && flag == STEPSCOPE_MEASURE_MEMORY ? PyExc_ValueError
                                                                          : PyExc_TypeError,
               "%s must be %s, not %R", name, allowed, value);
  return false;
}

// A call into the driver blocks while a stream's queue is full.
template <class Call>
auto call_recorder(unsigned measures, Call call) {
  return (measures & STEPSCOPE_MEASURE_DEVICE) != 0 ? without_gil(call) : call();
}

}  // namespace

bool parse_measures(PyObject* device, PyObject* memory, PyObject* sync, unsigned& measures) {
  const bool peak = memory != nullptr && PyUnicode_Check(memory) &&
                    PyUnicode_CompareWithASCIIString(memory, "peak") == 0;
  if (peak) measures |= STEPSCOPE_MEASURE_PEAK_MEMORY;
  return read_switch(device, "device", "True or False", STEPSCOPE_MEASURE_DEVICE, measures) &&
         read_switch(sync, "sync", "True or False", kSync, measures) &&
         (peak || read_switch(memory, "memory", "True, False or 'peak'", STEPSCOPE_MEASURE_MEMORY,
                              measures));
}

bool begin_measured(const stepscope_scope_info& info, unsigned measures, stepscope_token& token,
                    Owned& stream_owner) {
  measures &= ~kSync;
  if ((measures & kAnyMemory) != 0) {
    measures |= STEPSCOPE_HOST_DEVICE_MEMORY;
    const bool reset = (measures & STEPSCOPE_MEASURE_PEAK_MEMORY) != 0;
    if ((reset || frameworks_seen) &&
        !call_devices(Hook::note_memory, {reset ? Py_True : Py_False}))
      return false;
  }
  void* stream = nullptr;
  int device = -1;
  if ((measures & STEPSCOPE_MEASURE_DEVICE) != 0 && frameworks_seen) {
    stream_owner = call_devices(Hook::current_stream, {});
    PyObject* handle = nullptr;
    PyObject* object = nullptr;
    if (!stream_owner) return false;
    if (!is_given(stream_owner.get())) {
      measures &= ~unsigned{STEPSCOPE_MEASURE_DEVICE};
    } else if (PyArg_ParseTuple(stream_owner.get(), "O!iO", &PyLong_Type, &handle, &device,
                                &object) != 0) {
      stream = PyLong_AsVoidPtr(handle);
    } else {
      return false;
    }
  }
  token = call_recorder(
      measures, [&] { return stepscope_host_measured_begin(&info, measures, stream, device); });
  return true;
}

bool wait_for_devices(PyObject* value, bool& waited) {
  const Owned answer(frameworks_seen ? call_devices(Hook::wait, {value})
                                     : Owned(Py_NewRef(Py_False)));
  waited = answer.get() == Py_True;
  return answer != nullptr;
}

bool end_measured(stepscope_token token, unsigned measures) {
  const bool span = (measures & STEPSCOPE_HOST_SPAN) != 0;
  bool waited = false;
  bool fine = (measures & kSync) == 0 || !recording() || wait_for_devices(nullptr, waited);
  // A thinned step waits too, or the next one's scope would pay for its work.
  if (token == 0) return fine;
  if (waited) stepscope_host_synced(token, span ? 1 : 0);
  if (fine && (measures & kAnyMemory) != 0 && frameworks_seen) {
    call_recorder(measures, [&] { stepscope_host_stop_clock(token); });
    fine = call_devices(Hook::note_memory, {Py_False}) != nullptr;
  }
  call_recorder(measures, [&] { (span ? stepscope_span_end : stepscope_scope_end)(token); });
  return fine;
}

}  // namespace stepscope::python
