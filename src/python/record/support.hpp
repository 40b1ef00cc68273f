// The recording calls use the plain CPython API, as a dispatcher would cost more than they do.
#pragma once

#include <Python.h>

#include <array>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <type_traits>

#include "record/host.h"

namespace stepscope::python {

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

extern const uint32_t* recording_flag;
inline bool recording() { return __atomic_load_n(recording_flag, __ATOMIC_RELAXED) != 0; }

// Steps and scopes are also wanted by an NVTX tool.
extern const uint32_t* wanted_flag;
inline bool wanted() { return __atomic_load_n(wanted_flag, __ATOMIC_RELAXED) != 0; }

// While Python exits, taking the GIL back unwinds a daemon thread, so that is not left to a
// destructor. `call` must not throw.
template <class Call>
auto without_gil(Call call) {
  PyThreadState* state = PyEval_SaveThread();
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
    PyEval_RestoreThread(state);
  } else {
    const auto result = call();
    PyEval_RestoreThread(state);
    return result;
  }
}

// Python's own parts, given by set_helpers().
struct Helpers {
  PyObject* args_to_json = nullptr;
  PyObject* greet_thread = nullptr;
  PyObject* current_task = nullptr;
  PyObject* on_request = nullptr;
  PyObject* note_group = nullptr;
};
extern Helpers helpers;

// A str as bytes, lone surrogates included; empty for null and None. The str must outlive it.
class Text {
 public:
  explicit Text(PyObject* str);
  operator stepscope_text() const { return text_; }  // NOLINT(google-explicit-constructor)

 private:
  stepscope_text text_{};
  Owned encoded_;
};

std::string to_string(PyObject* str);

// The functions below return false or null with an exception set.

// The first `positional` names may be given by position, and the first `required` must be given.
struct Signature {
  const char* function;
  std::span<const char* const> names;
  Py_ssize_t required;
  Py_ssize_t positional;

  // `values` start out null.
  bool parse(PyObject* const* args, Py_ssize_t count, PyObject* keywords, PyObject** values) const;
};

inline bool is_given(PyObject* value) { return value != nullptr && value != Py_None; }

// An argument that was not given passes.
bool check_str(PyObject* value, const char* what);

template <class Function>
PyCFunction as_method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// Adds a type that only this module can make instances of.
PyTypeObject* add_type(PyObject* module, const char* name, size_t size, destructor dealloc,
                       PyMethodDef* methods);
void free_instance(PyObject* self);

// Each adds its file's functions and types to the module.
bool add_calls(PyObject* module);
bool add_control(PyObject* module);
bool add_devices(PyObject* module);
bool add_scopes(PyObject* module);
bool add_steps(PyObject* module);
bool add_values(PyObject* module);

}  // namespace stepscope::python
