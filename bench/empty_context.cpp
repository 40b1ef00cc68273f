// The floor for `with`: a context manager, written in C, that does nothing.
#include <Python.h>

#include <array>

namespace {

PyObject* on_enter(PyObject* self, PyObject* /*unused*/) { return Py_NewRef(self); }

PyObject* on_exit_block(PyObject* /*self*/, PyObject* const* /*args*/, Py_ssize_t /*count*/) {
  Py_RETURN_NONE;
}

std::array<PyMethodDef, 3> methods{{
    {"__enter__", on_enter, METH_NOARGS, nullptr},
    {"__exit__", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(on_exit_block)),
     METH_FASTCALL, nullptr},
}};
std::array<PyType_Slot, 2> type_slots{{{Py_tp_methods, methods.data()}, {0, nullptr}}};
PyType_Spec spec{"empty_context.Empty", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, type_slots.data()};
PyModuleDef definition{PyModuleDef_HEAD_INIT, "empty_context", nullptr, -1};

}  // namespace

PyMODINIT_FUNC PyInit_empty_context() {
  PyObject* module = PyModule_Create(&definition);
  if (module != nullptr) PyModule_AddObjectRef(module, "Empty", PyType_FromSpec(&spec));
  return module;
}
