// scope(), begin(), and what profile() calls.
#include "python/record/scopes.hpp"

#include <cmath>

#include "python/record/context_manager.hpp"
#include "python/record/devices.hpp"
#include "python/record/failure.hpp"
#include "python/record/holds.hpp"
#include "python/record/measured.hpp"
#include "python/record/site_cache.hpp"

namespace stepscope::python {
namespace {

struct Scope {
  PyObject base;
  PyObject* name;
  PyObject* cat;
  PyObject* args;
  double flops;
  double bytes;
  uint32_t site;
  unsigned measures;
  bool settled;  // whether a decorator's site has been asked for
  Holds holds;
};

struct Span {
  PyObject base;
  stepscope_token token;
  unsigned measures;
  PyObject* stream;
};

PyTypeObject* scope_type = nullptr;
PyTypeObject* span_type = nullptr;
SiteCache site_cache;
Spares<Scope> spare_scopes;

Scope& as_scope(PyObject* self) { return *reinterpret_cast<Scope*>(self); }
Span& as_span(PyObject* self) { return *reinterpret_cast<Span*>(self); }

PyObject* new_scope(PyObject* name, PyObject* cat) {
  Scope* scope = spare_scopes.make(scope_type);
  if (scope == nullptr) return nullptr;
  // In pieces: past 80 bytes, the compiler would clear it with a slow string instruction.
  scope->name = Py_NewRef(name);
  scope->cat = Py_XNewRef(cat);
  scope->args = nullptr;
  scope->flops = scope->bytes = 0;
  scope->site = scope->measures = 0;
  scope->settled = false;
  scope->holds = {};
  return &scope->base;
}

void scope_dealloc(PyObject* self) {
  Scope& scope = as_scope(self);
  if (scope.holds.is_held()) exit_if_unwinding(self, scope_exit);
  Py_DECREF(scope.name);
  Py_XDECREF(scope.cat);
  Py_XDECREF(scope.args);
  scope.holds.destroy();
  spare_scopes.free(&scope);
}

bool read_amount(PyObject* value, const char* what, double& amount) {
  if (!is_given(value)) return true;
  amount = PyFloat_AsDouble(value);
  if (amount >= 0 && std::isfinite(amount)) return true;
  PyObject* error = PyErr_Occurred() != nullptr ? PyExc_TypeError : PyExc_ValueError;
  PyErr_Clear();
  PyErr_Format(error, "%s must be a finite number, not negative, but is %R", what, value);
  return false;
}

[[gnu::noinline]] PyObject* parse_scope(const char* function, PyObject* const* args,
                                        Py_ssize_t count, PyObject* keywords) {
  static constexpr std::array kNames{"name",  "cat",    "args",   "flops",
                                     "bytes", "device", "memory", "sync"};
  std::array<PyObject*, kNames.size()> values{};
  if (!Signature{function, kNames, 1, 2}.parse(args, count, keywords, values.data()))
    return nullptr;
  const auto [name, cat, arguments, flops, bytes, device, memory, sync] = values;
  if (!check_str(name, "name") || !check_str(cat, "cat")) return nullptr;
  if (is_given(arguments) && !PyDict_Check(arguments)) {
    return PyErr_Format(PyExc_TypeError, "args must be a dict, not %s",
                        Py_TYPE(arguments)->tp_name);
  }
  Owned self(new_scope(name, cat));
  if (!self) return nullptr;
  Scope& scope = as_scope(self.get());
  if (is_given(arguments) && PyDict_GET_SIZE(arguments) > 0) scope.args = Py_NewRef(arguments);
  const bool valid = read_amount(flops, "flops", scope.flops) &&
                     read_amount(bytes, "bytes", scope.bytes) &&
                     parse_measures(device, memory, sync, scope.measures);
  return valid ? self.release() : nullptr;
}

PyObject* make_scope(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                     PyObject* keywords) {
  if (count == 1 && keywords == nullptr && PyUnicode_CheckExact(args[0])) [[likely]] {
    return new_scope(args[0], nullptr);
  }
  return parse_scope("scope", args, count, keywords);
}

// Passes the scope's description to `use`. False, with an exception set, on failure.
template <class Use>
[[gnu::noinline]] bool describe(Scope& scope, Use use) {
  if (auto_on()) auto_listeners.note_program_scope(scope.name, scope.cat);
  const Owned json(scope.args != nullptr ? PyObject_CallOneArg(helpers.args_to_json, scope.args)
                                         : nullptr);
  if (scope.args != nullptr && !json) return false;
  const Text name(scope.name);
  const Text cat(scope.cat);
  const Text args(json.get());
  return use(stepscope_scope_info{name, cat, args, scope.flops, scope.bytes});
}

bool begin_described(Scope& scope, bool span, stepscope_token& token, Owned& stream) {
  return describe(scope, [&](const stepscope_scope_info& info) {
    if (scope.measures != 0 && recording()) {
      return begin_measured(info, scope.measures | (span ? unsigned{STEPSCOPE_HOST_SPAN} : 0),
                            token, stream);
    }
    token = (span ? stepscope_span_begin : stepscope_scope_begin)(&info);
    return true;
  });
}

// After an exception, the device may never finish.
[[gnu::noinline]] PyObject* exit_slowly(Scope& scope, bool failed) {
  const Hold hold = scope.holds.pop();
  const unsigned measures = scope.measures;
  const Owned annotation(hold.annotation);
  const Owned stream(hold.stream);
  if (!end_measured(hold.token, failed ? measures & ~kSync : measures)) return nullptr;
  if (annotation && !call_devices(Hook::end_annotation, {annotation.get()})) return nullptr;
  Py_RETURN_NONE;
}

PyObject* scope_sync(PyObject* self, PyObject* args) {
  PyObject* value = Py_None;
  if (PyArg_ParseTuple(args, "|O:sync", &value) == 0) return nullptr;
  Holds& holds = as_scope(self).holds;
  if (holds.innermost() == nullptr) {
    return PyErr_Format(PyExc_RuntimeError, "sync() must be called inside its scope");
  }
  bool waited = false;
  if (recording() && !wait_for_devices(value, waited)) return nullptr;
  if (const Hold* hold = waited ? holds.innermost() : nullptr)
    stepscope_host_synced(hold->token, 0);
  return Py_NewRef(value);
}

// For one call of a decorated function. Unlike a pair of calls, `with` cannot be interrupted
// between beginning and being ready to end.
PyObject* copy_for_call(PyObject* /*module*/, PyObject* self) {
  if (!Py_IS_TYPE(self, scope_type)) return PyErr_Format(PyExc_TypeError, "not a scope");
  Scope& scope = as_scope(self);
  if (!scope.settled && recording()) [[unlikely]] {
    const auto settle = [&](const stepscope_scope_info& info) {
      scope.site = stepscope_site_register(&info);
      return true;
    };
    if (scope.measures == 0 && !describe(scope, settle)) return nullptr;
    scope.settled = true;
  }
  PyObject* made = new_scope(scope.name, scope.cat);
  if (made == nullptr) return nullptr;
  Scope& copy = as_scope(made);
  copy.args = Py_XNewRef(scope.args);
  copy.flops = scope.flops;
  copy.bytes = scope.bytes;
  copy.site = scope.site;
  copy.measures = scope.measures;
  return made;
}

// cloudpickle takes a decorated function's scope along.
PyObject* scope_reduce(PyObject* self, PyObject* /*unused*/) {
  const Scope& scope = as_scope(self);
  const Owned module(PyImport_ImportModule("stepscope._instrument._profile"));
  PyObject* rebuild = module ? PyObject_GetAttrString(module.get(), "_make_scope") : nullptr;
  const auto has = [&](unsigned flag) { return PyBool_FromLong(scope.measures & flag); };
  return Py_BuildValue("N(ONOddNNN)", rebuild, scope.name,
                       scope.cat != nullptr ? Py_NewRef(scope.cat) : PyUnicode_FromString(""),
                       scope.args != nullptr ? scope.args : Py_None, scope.flops, scope.bytes,
                       has(STEPSCOPE_MEASURE_DEVICE),
                       (scope.measures & STEPSCOPE_MEASURE_PEAK_MEMORY) != 0
                           ? PyUnicode_FromString("peak")
                           : has(STEPSCOPE_MEASURE_MEMORY),
                       has(kSync));
}

PyObject* begin_span(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                     PyObject* keywords) {
  const Owned scope(parse_scope("begin", args, count, keywords));
  Owned span(scope ? PyType_GenericAlloc(span_type, 0) : nullptr);
  if (!span || !wanted()) return span.release();
  as_span(span.get()).measures = as_scope(scope.get()).measures | STEPSCOPE_HOST_SPAN;
  Owned stream;
  const bool begun = note_place() && begin_described(as_scope(scope.get()), true,
                                                     as_span(span.get()).token, stream);
  as_span(span.get()).stream = stream.release();
  return begun ? span.release() : nullptr;
}

PyObject* span_end(PyObject* self, PyObject* /*unused*/) {
  Span& span = as_span(self);
  if (!end_measured(std::exchange(span.token, 0), std::exchange(span.measures, 0))) return nullptr;
  Py_RETURN_NONE;
}

void span_dealloc(PyObject* self) {
  stepscope_span_abandon(as_span(self).token);
  Py_XDECREF(as_span(self).stream);
  free_instance(self);
}

std::array<PyMethodDef, 2> span_methods{{
    {"end", span_end, METH_NOARGS,
     "end($self, /)\n--\n\nEnd the span, from any thread. A second call does nothing."},
}};

std::array<PyMethodDef, 5> scope_functions{{
    {"scope", as_method(make_scope), METH_FASTCALL | METH_KEYWORDS,
     "scope(name, cat='', *, args=None, flops=0, bytes=0, device=False, memory=False, sync=False)"
     "\n--\n\n"
     "Time a `with` block. Scopes nest, per thread and per asyncio task."},
    {"begin", as_method(begin_span), METH_FASTCALL | METH_KEYWORDS,
     "begin(name, cat='', *, args=None, flops=0, bytes=0, device=False, memory=False, sync=False)"
     "\n--\n\n"
     "Begin a span, which may overlap others and end on any thread."},
    {"failed_scopes", failed_scopes, METH_O, nullptr},
    {"copy_for_call", copy_for_call, METH_O, "copy_for_call(scope, /)\n--\n\n"},
}};

}  // namespace

PyObject* scope_enter(PyObject* self, bool /*failed*/) {
  Scope& scope = as_scope(self);
  Owned annotation;
  if (profiler_is_tracing != nullptr && profiler_traces()) [[unlikely]] {
    annotation = call_devices(Hook::annotate, {scope.name});
    if (!annotation) return nullptr;
  }
  stepscope_token token = 0;
  Owned stream;
  if (wanted()) {
    if (!note_place()) return nullptr;
    const bool plain =
        scope.args == nullptr && scope.flops == 0 && scope.bytes == 0 && scope.measures == 0;
    const uint32_t site =
        scope.site == 0 && plain ? site_cache.find(scope.name, scope.cat) : scope.site;
    if (site != 0) {
      token = stepscope_site_begin(site);
    } else if (!begin_described(scope, false, token, stream)) {
      return nullptr;
    }
  }
  scope.holds.push(token, annotation.release(), stream.release());
  return Py_NewRef(self);
}

PyObject* scope_exit(PyObject* self, bool failed) {
  Scope& scope = as_scope(self);
  if (scope.measures != 0 || !scope.holds.is_plain()) [[unlikely]] {
    return exit_slowly(scope, failed);
  }
  if (const stepscope_token token = scope.holds.pop_token()) stepscope_scope_end(token);
  Py_RETURN_NONE;
}

void pin_site(PyObject* scope) {
  Scope& own = as_scope(scope);
  const Text name(own.name);
  const Text cat(own.cat);
  const stepscope_scope_info info{.name = name, .cat = cat};
  if (own.measures == 0) own.site = stepscope_site_register(&info);
}

void note_failure_in(PyObject* scope) {
  if (scope != nullptr && recording()) note_failed_scope(as_scope(scope).name);
}

namespace {

PyObject* leave_block(PyObject* self, bool failed) {
  if (failed) [[unlikely]] {
    note_failure_in(self);
  }
  return scope_exit(self, failed);
}

}  // namespace

void meet_scopes_again() { site_cache.unsettle(); }

bool add_scopes(PyObject* module) {
  scope_type = add_context_manager<scope_enter, leave_block>(
      module, "stepscope.Scope", sizeof(Scope), scope_dealloc,
      {{{"__reduce__", scope_reduce, METH_NOARGS, nullptr},
        {"sync", scope_sync, METH_VARARGS,
         "sync($self, value=None, /)\n--\n\n"
         "While recording, wait until the device has computed `value`. Returns `value`."}}});
  span_type = add_type(module, "stepscope.Span", sizeof(Span), span_dealloc, span_methods.data());
  return scope_type != nullptr && span_type != nullptr &&
         PyModule_AddFunctions(module, scope_functions.data()) == 0;
}

}  // namespace stepscope::python
