#include "python/record/context_manager.hpp"

#include <structmember.h>

#include <cstddef>

namespace stepscope::python {
namespace {

struct Binder {
  PyObject base;
  PyTypeObject* owner;
  PyObject* method;  // the ordinary one, for access through the class
  Action action;
};

struct Bound {
  PyObject base;
  vectorcallfunc call;
  PyObject* self;
  Action action;
};

PyTypeObject* binder_type = nullptr;
PyTypeObject* bound_type = nullptr;
Spares<Bound> spares;

PyObject* call_bound(PyObject* callable, PyObject* const* args, size_t count,
                     PyObject* /*keywords*/) {
  const Bound* bound = reinterpret_cast<Bound*>(callable);
  return bound->action(bound->self, PyVectorcall_NARGS(count) > 0 && args[0] != Py_None);
}

void dealloc_bound(PyObject* object) {
  auto* bound = reinterpret_cast<Bound*>(object);
  Py_DECREF(bound->self);
  spares.free(bound);
}

PyObject* bind(PyObject* descriptor, PyObject* self, PyObject* /*type*/) {
  const Binder* binder = reinterpret_cast<Binder*>(descriptor);
  if (self == nullptr || !Py_IS_TYPE(self, binder->owner)) return Py_NewRef(binder->method);
  Bound* bound = spares.make(bound_type);
  if (bound == nullptr) return nullptr;
  bound->call = call_bound;
  bound->self = Py_NewRef(self);
  bound->action = binder->action;
  return &bound->base;
}

bool create_types() {
  constexpr unsigned kFlags =
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION;
  static std::array<PyMemberDef, 2> members{
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Bound, call), READONLY, nullptr}}};
  std::array<PyType_Slot, 4> bound_slots{{{Py_tp_dealloc, reinterpret_cast<void*>(dealloc_bound)},
                                          {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                          {Py_tp_members, members.data()}}};
  std::array<PyType_Slot, 2> binder_slots{{{Py_tp_descr_get, reinterpret_cast<void*>(bind)}}};
  PyType_Spec bound{"stepscope._record.method", sizeof(Bound), 0,
                    kFlags | Py_TPFLAGS_HAVE_VECTORCALL, bound_slots.data()};
  PyType_Spec binder{"stepscope._record.binder", sizeof(Binder), 0, kFlags, binder_slots.data()};
  bound_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&bound));
  if (bound_type != nullptr)
    binder_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&binder));
  return binder_type != nullptr;
}

}  // namespace

void exit_if_unwinding(PyObject* self, Action exit) {
  if (PyErr_Occurred() == nullptr) return;
  std::array<PyObject*, 3> error{};
  PyErr_Fetch(error.data(), &error[1], &error[2]);
  Py_XDECREF(exit(self, true));
  PyErr_Restore(error[0], error[1], error[2]);
}

bool bind_cheaply(PyTypeObject* type, const char* name, Action action) {
  if (binder_type == nullptr && !create_types()) return false;
  Binder* binder = PyObject_New(Binder, binder_type);
  if (binder == nullptr) return false;
  const Owned owned(&binder->base);
  binder->owner = type;
  binder->method = Py_NewRef(PyDict_GetItemString(type->tp_dict, name));
  binder->action = action;
  const bool set = PyDict_SetItemString(type->tp_dict, name, owned.get()) == 0;
  PyType_Modified(type);
  return set;
}

}  // namespace stepscope::python
