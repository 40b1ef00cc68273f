// Half of an empty `with` is spent making and freeing two bound methods that the garbage collector
// tracks. These context managers hand out plainer ones.
#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

// Keeps a few freed objects of one type for reuse.
template <class Object>
class Spares {
 public:
  Object* make(PyTypeObject* type) {
    if (count_ == 0) return PyObject_New(Object, type);
    Object* object = objects_[--count_];
    PyObject_Init(&object->base, type);
    return object;
  }

  void free(Object* object) {
    if (count_ == objects_.size()) {
      free_instance(&object->base);
      return;
    }
    Py_DECREF(Py_TYPE(&object->base));
    objects_[count_++] = object;
  }

 private:
  std::array<Object*, 16> objects_{};
  size_t count_ = 0;
};

// `failed` tells __exit__ of an exception.
using Action = PyObject* (*)(PyObject* self, bool failed);

// For a manager that is freed while entered. From Python 3.14, a signal handler can raise between
// __enter__ and the block. __exit__ is then never called, and the exception frees the manager.
[[gnu::cold]] void exit_if_unwinding(PyObject* self, Action exit);

// Makes instances of `type` bind its method `name` to `action`.
bool bind_cheaply(PyTypeObject* type, const char* name, Action action);

template <Action Enter, Action Exit>
PyTypeObject* add_context_manager(PyObject* module, const char* name, size_t size,
                                  destructor dealloc, std::array<PyMethodDef, 2> further = {}) {
  static std::array<PyMethodDef, 5> methods{{
      {"__enter__", [](PyObject* self, PyObject*) { return Enter(self, false); }, METH_NOARGS,
       nullptr},
      {"__exit__",
       [](PyObject* self, PyObject* args) {
         return Exit(self, PyTuple_GET_SIZE(args) > 0 && PyTuple_GET_ITEM(args, 0) != Py_None);
       },
       METH_VARARGS, nullptr},
      further[0],
      further[1],
  }};
  PyTypeObject* type = add_type(module, name, size, dealloc, methods.data());
  const bool bound = type != nullptr && bind_cheaply(type, "__enter__", Enter) &&
                     bind_cheaply(type, "__exit__", Exit);
  return bound ? type : nullptr;
}

}  // namespace stepscope::python
