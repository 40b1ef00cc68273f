// Makes steps and scopes of JAX's jitted calls.
#include "os/process.hpp"
#include "python/auto/jit_work.hpp"
#include "python/auto/loop.hpp"
#include "python/record/devices.hpp"
#include "python/record/steps.hpp"
#include "python/record/tasks.hpp"

namespace stepscope::python {
namespace {

using watch::CallRule;

constexpr int64_t kEdgeMargin = 500;  // scopes' edges are on the CPU's counter, and these are not

bool add_earlier_step(const CallRule::Call& call) {
  stepscope_host_property(stepscope_str("step_rule"), stepscope_str("jit"));
  const Owned name(PyUnicode_InternFromString(call.function.c_str()));
  const auto token =
      name ? begin_inferred_step(name.get(), STEPSCOPE_NEXT, call.start) : std::nullopt;
  if (token) end_inferred_step(*token, name.get(), false, call.end);
  return PyErr_Occurred() == nullptr;
}

std::string bytes_of(PyObject* name) {
  const Text text(name);
  const stepscope_text bytes = text;
  return {bytes.data, bytes.size};
}

}  // namespace

bool before_jit_call(JitCall& call) {
  Loop& loop = Loop::here();
  if (loop.opaque > 0 || loop.forwards > 0) return true;  // as in a loader's fetch
  if (!note_place()) return false;
  CallRule* rule = loop.call_rule();
  const CallRule::Decision decision =
      rule != nullptr ? rule->before(bytes_of(call.name)) : CallRule::Decision();
  if (decision.earlier && !add_earlier_step(*decision.earlier)) return false;
  if (decision.is_new) call.start = os::monotonic_ns();
  if (decision.is_step) {
    const auto token = begin_inferred_step(call.name, STEPSCOPE_NEXT, 0);
    if (!token) return false;
    call.step = *token;
  }
  const Text name(call.name);
  const stepscope_scope_info info{.name = name};
  call.scope = stepscope_scope_begin(&info);
  return true;
}

bool after_jit_call(const JitCall& call, PyObject* args, PyObject* result) {
  HeldError error;
  error.take();
  if (const Loop& loop = Loop::here(); result != nullptr && loop.opaque + loop.forwards == 0)
    record_work_of(call, args, result);
  error.take();
  stepscope_scope_end(call.scope);
  const int64_t end = os::monotonic_ns();
  if (call.step != 0) end_inferred_step(call.step, call.name, false, 0);
  error.take();
  if (call.start != 0 && result != nullptr) {
    const Owned count = call_devices(Hook::count_results, {call.name, args, result});
    CallRule* rule = count && PyLong_Check(count.get()) ? Loop::here().call_rule() : nullptr;
    if (rule != nullptr)
      rule->after({bytes_of(call.name), call.start - kEdgeMargin, end + kEdgeMargin},
                  PyLong_AsLongLong(count.get()));
    error.take();
  }
  return error.give_back();
}

}  // namespace stepscope::python
