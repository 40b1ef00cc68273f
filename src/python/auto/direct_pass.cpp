#include "python/auto/direct_pass.hpp"

#include <frameobject.h>

#include <utility>

#include "python/auto/module_hooks.hpp"
#include "python/auto/passes.hpp"
#include "python/record/frame_layout.hpp"

namespace stepscope::python {
namespace {

using watch::StepRule;

// An instruction of a running frame.
struct CallSite {
  const void* frame = nullptr;
  int instruction = 0;
  bool operator==(const CallSite&) const = default;
};

CallSite call_site_of(PyFrameObject* frame) {
#if PY_MINOR_VERSION == 10
  return {frame, frame != nullptr ? frame->f_lasti : 0};
#else
  return {frame, frame != nullptr ? PyFrame_GetLasti(frame) : 0};
#endif
}

// It is kept in a frame's `f_trace`, and so is freed when the frame returns. That slot is unused
// but for a debugger's own function, to which it passes each call on.
struct ReturnWatch {
  PyObject base;
  const PyObject* frame;  // only compared
  CallSite caller;
  uint64_t thread;
  PyObject* tracer;  // or None
};

PyTypeObject* watch_type = nullptr;
PyObject* forward_name = nullptr;
PyObject* trace_name = nullptr;

ReturnWatch& as_watch(PyObject* self) { return *reinterpret_cast<ReturnWatch*>(self); }
PyFrameObject* as_frame(PyObject* frame) { return reinterpret_cast<PyFrameObject*>(frame); }

PyObject* pass_on_to_tracer(PyObject* self, PyObject* args, PyObject* keywords) {
  PyObject*& tracer = as_watch(self).tracer;
  if (tracer == Py_None) Py_RETURN_NONE;
  const Owned kept(Py_NewRef(self));
  const Owned next(PyObject_Call(tracer, args, keywords));
  if (!next) return nullptr;
  if (next.get() != Py_None) Py_SETREF(tracer, Py_NewRef(next.get()));
  Py_RETURN_NONE;  // which leaves `f_trace` as it is
}

void end_pass(Loop& loop, bool just_returned) {
  const Loop::DirectPass direct = std::exchange(loop.direct, {});
  if (!direct) return;
  HeldError earlier;  // the frame may be freed while an exception passes through it
  earlier.take();
  if (exit_own_scope(direct.scope, false)) {
    loop.tell([&](StepRule& rule) {
      // Its first child may have been a frozen one, under a `no_grad` of the model's own.
      if (just_returned && !direct.pass.with_gradients && has_gradients()) {
        rule.forward_had_gradients(direct.pass);
      }
      rule.forward_ended();
    });
  }
  loop.postpone_error();
  earlier.give_back();
}

void on_frame_freed(PyObject* self) {
  const ReturnWatch& watch = as_watch(self);
  if (auto_on() && watch.thread == PyThreadState_Get()->id) {
    if (Loop& loop = Loop::here(); loop.direct && loop.direct.frame == watch.frame) {
      loop.direct.frame = nullptr;
      // A frame that was held may be freed amid another hooked call, which must finish first.
      if (loop.opaque == 0 && loop.forwards == 0) {
        end_pass(loop, watch.caller == call_site_of(PyEval_GetFrame()));
      }
    }
  }
  Py_XDECREF(watch.tracer);
  free_instance(self);
}

// Null unless the frame is that of a module's `forward`.
Owned module_of(PyObject* frame) {
  PyCodeObject* code = PyFrame_GetCode(as_frame(frame));
  const bool is_forward =
      code->co_name == forward_name && code->co_argcount > 0 &&
      (code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)) == 0;
  Py_DECREF(code);
  Owned self(is_forward ? first_argument(frame) : nullptr);
  return self && is_module(self.get()) ? std::move(self) : nullptr;
}

struct Found {
  Owned frame;
  Owned module;
  Owned tracer;
};

// The outermost, short of one that has had its pass already.
Found find_forward() {
  Found found;
  for (Owned frame(Py_XNewRef(PyEval_GetFrame())); frame;
       frame.reset(reinterpret_cast<PyObject*>(PyFrame_GetBack(as_frame(frame.get()))))) {
    Owned module = module_of(frame.get());
    Owned tracer = module ? attribute(frame.get(), trace_name) : nullptr;
    if (!tracer) continue;
    if (Py_TYPE(tracer.get()) == watch_type) break;
    found = {Owned(Py_NewRef(frame.get())), std::move(module), std::move(tracer)};
  }
  return found;
}

bool watch_return(const Found& found) {
  const Owned self(PyType_GenericAlloc(watch_type, 0));
  if (!self) return false;
  ReturnWatch& watch = as_watch(self.get());
  watch.frame = found.frame.get();
  PyFrameObject* caller = PyFrame_GetBack(as_frame(found.frame.get()));
  watch.caller = call_site_of(caller);
  Py_XDECREF(caller);
  watch.thread = PyThreadState_Get()->id;
  watch.tracer = Py_NewRef(found.tracer.get());
  return PyObject_SetAttr(found.frame.get(), trace_name, self.get()) == 0;
}

}  // namespace

bool begin_direct_pass_if_any(Loop& loop) {
  if (!may_be_running(forward_name)) return true;
  const Found found = find_forward();
  if (!found.frame) return true;
  if (!watch_return(found) || !note_edge("forward", found.module.get())) return false;
  hook_forward_of(Py_TYPE(found.module.get()));
  Loop::DirectPass direct{.frame = found.frame.get(),
                          .scope = scope_of(Phase::forward),
                          .module = found.module.get(),
                          .pass = ModuleFacts(found.module.get()).pass};
  direct.pass.with_gradients = has_gradients();
  const bool told = loop.tell([&](StepRule& rule) { tell_of_pass(loop, rule, direct.pass); });
  if (!told || !enter_own_scope(direct.scope)) return false;
  direct.is_open = true;
  loop.direct = direct;
  return true;
}

bool is_in_direct_pass(Loop& loop) {
  if (!loop.direct) return false;
  if (loop.direct.frame != nullptr && is_on_stack(loop.direct.frame)) return true;
  end_direct_pass(loop);
  return false;
}

void end_direct_pass(Loop& loop) { end_pass(loop, false); }

bool add_direct_passes() {
  std::array slots{PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(on_frame_freed)},
                   PyType_Slot{Py_tp_call, reinterpret_cast<void*>(pass_on_to_tracer)},
                   PyType_Slot{}};
  PyType_Spec spec{"stepscope._record.ReturnWatch", sizeof(ReturnWatch), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  watch_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  forward_name = PyUnicode_InternFromString("forward");
  trace_name = PyUnicode_InternFromString("f_trace");
  return watch_type != nullptr && forward_name != nullptr && trace_name != nullptr;
}

}  // namespace stepscope::python
