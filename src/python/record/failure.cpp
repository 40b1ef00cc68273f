#include "python/record/failure.hpp"

#include <string>

namespace stepscope::python {
namespace {

constexpr size_t kLongest = 4096;

// Addresses only: a reference would keep the exception's frames, and their tensors, alive.
struct Failure {
  const void* error = nullptr;
  const void* type = nullptr;
  std::string scopes;
};
thread_local Failure last;

}  // namespace

void note_failed_scope(PyObject* name) {
  std::array<PyObject*, 3> parts{};
  const bool is_set = PyErr_Occurred() != nullptr;
  (is_set ? PyErr_Fetch : PyErr_GetExcInfo)(parts.data(), &parts[1], &parts[2]);
  if (is_set) PyErr_NormalizeException(parts.data(), &parts[1], &parts[2]);
  if (is_given(parts[1]) && PyErr_GivenExceptionMatches(parts[0], PyExc_StopIteration) == 0) {
    if (last.error != parts[1] || last.type != parts[0]) last = {parts[1], parts[0]};
    const Text text(name);
    const stepscope_text bytes = text;
    if (last.scopes.size() + bytes.size < kLongest) {
      last.scopes.insert(0,
                         std::string(bytes.data, bytes.size) + (last.scopes.empty() ? "" : "\n"));
    }
  }
  if (is_set) return PyErr_Restore(parts[0], parts[1], parts[2]);
  for (PyObject* part : parts) Py_XDECREF(part);
}

PyObject* failed_scopes(PyObject* /*module*/, PyObject* error) {
  const bool known = last.error == error && last.type == Py_TYPE(error);
  return PyUnicode_DecodeUTF8(last.scopes.data(), known ? std::ssize(last.scopes) : 0, "replace");
}

}  // namespace stepscope::python
