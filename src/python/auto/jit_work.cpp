#include "python/auto/jit_work.hpp"

#include "format/found_work.hpp"
#include "python/auto/auto.hpp"
#include "python/auto/work.hpp"

namespace stepscope::python {
namespace {

struct JitWork {
  double samples = 0;
  double tokens = 0;
  double flops = 0;
  int carries_state = 0;
};

PyObject* describe_call = nullptr;
// Of the functions that have one executable, until anything is compiled.
auto& settled_work = *new std::map<const PyObject*, JitWork>;

PyObject* set_jit_work_helper(PyObject* /*module*/, PyObject* helper) {
  Py_XSETREF(describe_call, is_given(helper) ? Py_NewRef(helper) : nullptr);
  settled_work.clear();
  Py_RETURN_NONE;
}

std::array<PyMethodDef, 2> jit_work_functions{{
    {"set_jit_work_helper", set_jit_work_helper, METH_O, nullptr},
}};

}  // namespace

void record_work_of(const JitCall& call, PyObject* args, PyObject* result) {
  if (describe_call == nullptr) return;
  JitWork work;
  if (const auto known = settled_work.find(call.function); known != settled_work.end()) {
    work = known->second;
  } else {
    const Owned found(PyObject_CallFunctionObjArgs(
        describe_call, call.function, args, call.keywords != nullptr ? call.keywords : Py_None,
        result, nullptr));
    int is_settled = 0;
    if (!found || PyArg_ParseTuple(found.get(), "dddpp", &work.samples, &work.tokens, &work.flops,
                                   &work.carries_state, &is_settled) == 0)
      return;
    if (is_settled != 0) settled_work[call.function] = work;
  }
  record_amount(format::kFoundFlops, work.flops);
  if (call.step == 0 && (work.carries_state == 0 || !program_marks())) return;
  record_amount(format::kFoundSamples, work.samples);
  record_amount(format::kFoundTokens, work.tokens);
}

bool add_jit_work(PyObject* module) {
  return PyModule_AddFunctions(module, jit_work_functions.data()) == 0;
}

}  // namespace stepscope::python
