#include "python/auto/losses.hpp"

#include <algorithm>

#include "python/record/devices.hpp"
#include "python/record/tasks.hpp"
#include "python/record/values.hpp"

namespace stepscope::python {
namespace {

constexpr auto kKind = format::SeriesKind::summed_metric;

bool has_refused = false;  // `item()` is slow to say that a tensor is no number
bool has_scaled = false;   // spares other programs a call into Python

// Null, with no exception, if the tensor refuses.
Owned answer(PyObject* tensor, PyObject* method) {
  Owned found(PyObject_CallMethodNoArgs(tensor, method));
  if (!found) PyErr_Clear();
  return found;
}

// `loss` is a plain tensor. It is left out where reading it would wait.
bool record_loss(PyObject* loss) {
  const auto text = PyUnicode_InternFromString;
  static PyObject* const name = text("backpropagated_loss");
  static PyObject* const numel = text("numel");
  static PyObject* const item = text("item");
  static PyObject* const is_cpu = text("is_cpu");
  static const std::array devices_with_streams{text("is_cuda"), text("is_mps"), text("is_xpu")};
  const auto is = [&](PyObject* flag) { return attribute(loss, flag).get() == Py_True; };

  const auto is_one_number = [&] {
    const Owned count = answer(loss, numel);
    return count && PyLong_CheckExact(count.get()) && PyLong_AsLong(count.get()) == 1;
  };
  if (is(is_cpu)) {
    if (has_refused && !is_one_number()) return true;
    const Owned value = answer(loss, item);
    has_refused = has_refused || !value;
    return !value || !PyFloat_Check(value.get()) ||
           Owned(record_value(name, nullptr, kKind, value.get()));
  }
  if (!is_one_number() || std::ranges::none_of(devices_with_streams, is)) return true;
  const Owned kind(PyLong_FromLong(static_cast<long>(kKind)));
  return note_place() && call_devices(Hook::defer_value, {loss, name, nullptr, kind.get()});
}

}  // namespace

bool record_losses(PyObject* roots) {
  if (!PyTuple_Check(roots)) return true;
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(roots); ++index) {
    PyObject* root = PyTuple_GET_ITEM(roots, index);
    const Owned loss(!has_scaled && is_plain_tensor(root)
                         ? Py_NewRef(root)
                         : PyObject_CallOneArg(loop_helpers.loss_of, root));
    if (!loss || (loss.get() != Py_None && !record_loss(loss.get()))) return false;
  }
  return true;
}

PyObject* around_scale(const Call& call, PyObject* note) {
  PyObject* scaled = call();
  PyObject* given = call.arg(1) != nullptr ? call.arg(1) : call.keyword("outputs");
  // A disabled scaler returns what it was given.
  if (scaled == nullptr || given == nullptr || call.arg(0) == nullptr || scaled == given) {
    return scaled;
  }
  has_scaled = true;
  Py_SETREF(scaled, PyObject_CallFunctionObjArgs(note, scaled, call.arg(0), given, nullptr));
  return scaled;
}

}  // namespace stepscope::python
