#include "python/auto/inputs.hpp"

#include <bit>
#include <cmath>

#include "python/auto/torch_calls.hpp"

namespace stepscope::python {
namespace {

constexpr int kMostLookedAt = 16;
constexpr int kDeepestInput = 2;

bool is_named_ids(PyObject* name) {
  return name != nullptr && PyUnicode_Check(name) &&
         PyUnicode_CompareWithASCIIString(name, "input_ids") == 0;
}

// A dict, or the one inside a tokenizer's result. It is borrowed, and may be null.
PyObject* dict_in(PyObject* value) {
  if (PyDict_Check(value)) return value;
  if (std::string_view(Py_TYPE(value)->tp_name) != "BatchEncoding") return nullptr;
  const Owned fields(PyObject_GenericGetDict(value, nullptr));
  PyObject* data = fields ? PyDict_GetItemString(fields.get(), "data") : nullptr;
  PyErr_Clear();
  return data != nullptr && PyDict_Check(data) ? data : nullptr;
}

}  // namespace

void Inputs::add(PyObject* name, PyObject* value, int depth) {
  if (is_plain_tensor(value)) {
    if (first == nullptr && depth == 0) first = value;
    if (++looked_at_ <= kMostLookedAt)
      add_tensor(value, is_named_ids(name), depth > 0 && name == nullptr);
  } else if (depth == 0 && (PyBool_Check(value) ||
                            (PyUnicode_Check(value) && PyUnicode_CHECK_INTERNED(value) != 0))) {
    form.flags = std::rotl(form.flags, 7) ^ id_of(value);
  } else if (depth == kDeepestInput ||
             std::string_view(Py_TYPE(value)->tp_name) == "PackedSequence") {
    return;
  } else if (PyTuple_Check(value) || PyList_Check(value)) {
    for (Py_ssize_t at = 0; at < std::min<Py_ssize_t>(Py_SIZE(value), kMostLookedAt); ++at)
      add(nullptr, PySequence_Fast_GET_ITEM(value, at), depth + 1);
  } else if (PyObject* dict = dict_in(value)) {
    PyObject* item = nullptr;
    for (Py_ssize_t at = 0; at < kMostLookedAt && PyDict_Next(dict, &at, &name, &item) != 0;)
      add(name, item, depth + 1);
  }
}

uint64_t Inputs::Form::kind() const {
  constexpr double kDwarfed = 8;
  constexpr double kStepsInADoubling = 4;
  // Beside an image's pixels, the size does not show the length of a text.
  const double text =
      are_ids && size.length * size.rows > kDwarfed * elements ? elements / size.rows : 1;
  const auto length = static_cast<uint64_t>(std::lround(kStepsInADoubling * std::log2(text)));
  return std::rotl(flags, 16) ^ length << 8 ^ static_cast<uint64_t>(dimensions) << 2 ^
         (are_ids ? 2U : 0U) ^ (is_in_list ? 1U : 0U);
}

void Inputs::add_tensor(PyObject* tensor, bool is_named_ids, bool in_list) {
  static PyObject* const key = PyUnicode_InternFromString("shape");
  const Owned shape = attribute(tensor, key);
  if (!shape || !PyTuple_Check(shape.get()) || PyTuple_GET_SIZE(shape.get()) == 0) return;
  watch::FlopCounts::Size own;
  for (Py_ssize_t axis = 0; axis < PyTuple_GET_SIZE(shape.get()); ++axis) {
    PyObject* extent = PyTuple_GET_ITEM(shape.get(), axis);
    if (!PyLong_CheckExact(extent)) return;  // it is being traced
    (axis == 0 ? own.rows : own.length) *= PyLong_AsDouble(extent);
  }
  if (own.rows * own.length == 0) return;
  auto& [are_ids, is_in_list, dimensions, flags, elements, size] = form;
  const bool joins = batch != nullptr && own.rows == size.rows;
  if (joins) size.length += own.length;
  // A square matrix before the batch is a mask, or a graph's edges.
  const bool was_no_batch = !are_ids && !joins && dimensions == 2 &&
                            elements == size.rows * size.rows && PyTuple_GET_SIZE(shape.get()) > 1;
  if (batch != nullptr && !is_named_ids && !was_no_batch) return;
  is_in_list = in_list;
  if (!joins) size = own;
  batch = tensor;
  are_ids = is_named_ids;
  dimensions = static_cast<int>(PyTuple_GET_SIZE(shape.get()));
  elements = own.rows * own.length;
}

}  // namespace stepscope::python
