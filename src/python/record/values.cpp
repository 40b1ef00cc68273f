// metric(), work() and event().
#include "python/record/values.hpp"

#include "python/record/devices.hpp"
#include "python/record/tasks.hpp"

namespace stepscope::python {
namespace {

PyObject* item_name = nullptr;
PyObject* shape_name = nullptr;
PyObject* own_metrics = nullptr;  // a set of their names, once a trainer's are recorded too

bool reject(PyObject* error, PyObject* name, PyObject* value) {
  PyErr_Clear();
  PyErr_Format(error, "%R needs a real number or a tensor of one element, not this %s", name,
               Py_TYPE(value)->tp_name);
  return false;
}

bool has_several_elements(PyObject* value) {
  const Owned shape(PyLong_Check(value) ? nullptr : PyObject_GetAttr(value, shape_name));
  bool several = false;
  for (Py_ssize_t axis = 0;
       shape && PyTuple_Check(shape.get()) && axis < PyTuple_GET_SIZE(shape.get()); ++axis) {
    several = several || PyLong_AsLong(PyTuple_GET_ITEM(shape.get(), axis)) != 1;
  }
  PyErr_Clear();
  return several;
}

bool check_number(PyObject* name, PyObject* value) {
  const PyNumberMethods* methods = Py_TYPE(value)->tp_as_number;
  if (methods == nullptr || (methods->nb_float == nullptr && methods->nb_index == nullptr) ||
      PyUnicode_Check(value)) {
    return reject(PyExc_TypeError, name, value);
  }
  return !has_several_elements(value) || reject(PyExc_ValueError, name, value);
}

bool read_number(PyObject* name, PyObject* value, double& number) {
  Owned item;
  // float() warns about a tensor that needs a gradient, and refuses an array of shape (1,).
  if (!PyLong_Check(value) && PyObject_HasAttr(value, item_name) != 0) {
    item.reset(PyObject_CallMethodNoArgs(value, item_name));
    if (!item) return false;  // perhaps the device's own error, which must stay as it is
  }
  number = PyFloat_AsDouble(item ? item.get() : value);
  if (number != -1 || PyErr_Occurred() == nullptr) return true;
  return PyErr_ExceptionMatches(PyExc_TypeError) != 0 && reject(PyExc_TypeError, name, value);
}

// While off, the value is checked but not read.
PyObject* record(PyObject* name, PyObject* unit, format::SeriesKind kind, PyObject* value) {
  const bool is_float = PyFloat_Check(value);
  if (!is_float && !check_number(name, value)) return nullptr;
  if (!recording()) Py_RETURN_NONE;
  if (!note_place()) return nullptr;
  if (frameworks_seen && !is_float && !PyLong_Check(value)) {
    const Owned code(PyLong_FromLong(static_cast<long>(kind)));
    const Owned deferred(call_devices(Hook::defer_value, {value, name, unit, code.get()}));
    if (deferred.get() != Py_False) return deferred ? Py_NewRef(Py_None) : nullptr;
  }
  double number = is_float ? PyFloat_AS_DOUBLE(value) : 0;
  if (!is_float && !read_number(name, value, number)) return nullptr;
  stepscope_host_value(Text(name), Text(unit), static_cast<int>(kind), number);
  Py_RETURN_NONE;
}

bool read_reduce(PyObject* value, format::SeriesKind& kind) {
  const auto is = [&](const char* word) {
    return PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, word) == 0;
  };
  if (value == nullptr || is("last")) return true;
  kind = format::SeriesKind::summed_metric;
  if (is("sum")) return true;
  PyErr_Format(PyExc_ValueError, "reduce must be 'last' or 'sum', not %R", value);
  return false;
}

PyObject* metric(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                 PyObject* keywords) {
  static constexpr std::array kNames{"name", "value", "unit", "reduce"};
  std::array<PyObject*, kNames.size()> values{};
  if (!Signature{"metric", kNames, 2, 3}.parse(args, count, keywords, values.data()))
    return nullptr;
  const auto [name, value, unit, how] = values;
  auto kind = format::SeriesKind::metric;
  if (!check_str(name, "name") || (is_given(unit) && !check_str(unit, "unit")) ||
      !read_reduce(how, kind)) {
    return nullptr;
  }
  constexpr Py_ssize_t kMostNames = 1024;
  if (own_metrics != nullptr && PySet_GET_SIZE(own_metrics) < kMostNames &&
      PySet_Add(own_metrics, name) != 0)
    return nullptr;
  return record(name, unit, kind, value);
}

PyObject* expect_trainer_metrics(PyObject* /*module*/, PyObject* /*unused*/) {
  if (own_metrics == nullptr) own_metrics = PySet_New(nullptr);
  return own_metrics != nullptr ? Py_NewRef(Py_None) : nullptr;
}

// A name that the program records itself stays the program's.
PyObject* trainer_metric(PyObject* /*module*/, PyObject* args) {
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  if (PyArg_ParseTuple(args, "UO", &name, &value) == 0) return nullptr;
  if (own_metrics == nullptr || PySet_Contains(own_metrics, name) == 1) Py_RETURN_NONE;
  return record(name, nullptr, format::SeriesKind::metric, value);
}

PyObject* work(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  static constexpr std::array kNames{"amount", "unit"};
  std::array<PyObject*, kNames.size()> values{};
  if (!Signature{"work", kNames, 2, 2}.parse(args, count, keywords, values.data())) return nullptr;
  const auto [amount, unit] = values;
  return check_str(unit, "unit") ? record(unit, unit, format::SeriesKind::work, amount) : nullptr;
}

PyObject* event(PyObject* /*module*/, PyObject* args, PyObject* keywords) {
  PyObject* name = nullptr;
  if (PyArg_ParseTuple(args, "U:event", &name) == 0) return nullptr;
  if (!recording()) Py_RETURN_NONE;
  Owned json;
  if (keywords != nullptr && PyDict_GET_SIZE(keywords) > 0) {
    json.reset(PyObject_CallOneArg(helpers.args_to_json, keywords));
    if (!json) return nullptr;
  }
  if (!note_place()) return nullptr;
  stepscope_event(Text(name), Text(json.get()));
  Py_RETURN_NONE;
}

std::array<PyMethodDef, 6> value_functions{{
    {"expect_trainer_metrics", expect_trainer_metrics, METH_NOARGS, nullptr},
    {"trainer_metric", trainer_metric, METH_VARARGS, nullptr},
    {"metric", as_method(metric), METH_FASTCALL | METH_KEYWORDS,
     "metric(name, value, unit=None, *, reduce='last')\n--\n\n"
     "Record a number for the current step. The last one wins, unless reduce is 'sum'."},
    {"work", as_method(work), METH_FASTCALL | METH_KEYWORDS,
     "work(amount, unit)\n--\n\nSay how much the current step did, as in work(4096, 'tokens')."},
    {"event", as_method(event), METH_VARARGS | METH_KEYWORDS,
     "event(name, /, **args)\n--\n\nMark an instant."},
}};

}  // namespace

PyObject* record_value(PyObject* name, PyObject* unit, format::SeriesKind kind, PyObject* value) {
  return record(name, unit, kind, value);
}

bool add_values(PyObject* module) {
  item_name = PyUnicode_InternFromString("item");
  shape_name = PyUnicode_InternFromString("shape");
  return item_name != nullptr && shape_name != nullptr &&
         PyModule_AddFunctions(module, value_functions.data()) == 0;
}

}  // namespace stepscope::python
