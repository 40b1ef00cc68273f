#include "python/record/support.hpp"

#include <algorithm>

namespace stepscope::python {

const uint32_t* recording_flag = nullptr;
const uint32_t* wanted_flag = nullptr;
Helpers helpers;

Text::Text(PyObject* str) {
  if (!is_given(str)) return;
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(str, &size);
  if (data == nullptr) {
    PyErr_Clear();
    encoded_.reset(PyUnicode_AsEncodedString(str, "utf-8", "surrogatepass"));
    if (!encoded_) {
      PyErr_Clear();
      return;
    }
    data = PyBytes_AS_STRING(encoded_.get());
    size = PyBytes_GET_SIZE(encoded_.get());
  }
  text_ = {data, static_cast<size_t>(size)};
}

std::string to_string(PyObject* str) {
  const Text text(str);
  const stepscope_text bytes = text;
  return {bytes.data, bytes.data + bytes.size};
}

bool Signature::parse(PyObject* const* args, Py_ssize_t count, PyObject* keywords,
                      PyObject** values) const {
  if (count > positional) {
    PyErr_Format(PyExc_TypeError, "%s() takes at most %zd positional arguments (%zd given)",
                 function, positional, count);
    return false;
  }
  for (Py_ssize_t i = 0; i < count; ++i) values[i] = args[i];
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    PyObject* keyword = PyTuple_GET_ITEM(keywords, i);
    const auto name = std::ranges::find_if(names, [&](const char* candidate) {
      return PyUnicode_CompareWithASCIIString(keyword, candidate) == 0;
    });
    if (name == names.end() || values[name - names.begin()] != nullptr) {
      PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", function,
                   name == names.end() ? "an unexpected keyword" : "multiple values for", keyword);
      return false;
    }
    values[name - names.begin()] = args[count + i];
  }
  for (Py_ssize_t i = 0; i < required; ++i) {
    if (values[i] != nullptr) continue;
    PyErr_Format(PyExc_TypeError, "%s() is missing the argument '%s'", function,
                 names[static_cast<size_t>(i)]);
    return false;
  }
  return true;
}

bool check_str(PyObject* value, const char* what) {
  if (value == nullptr || PyUnicode_Check(value)) return true;
  PyErr_Format(PyExc_TypeError, "%s must be a str, not %s", what, Py_TYPE(value)->tp_name);
  return false;
}

PyTypeObject* add_type(PyObject* module, const char* name, size_t size, destructor dealloc,
                       PyMethodDef* methods) {
  std::array<PyType_Slot, 3> slots{
      {{Py_tp_dealloc, reinterpret_cast<void*>(dealloc)}, {Py_tp_methods, methods}, {0, nullptr}}};
  PyType_Spec spec{
      name, static_cast<int>(size), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
      slots.data()};
  auto* type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  return type != nullptr && PyModule_AddType(module, type) == 0 ? type : nullptr;
}

void free_instance(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

}  // namespace stepscope::python
