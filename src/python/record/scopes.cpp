// scope(), begin(), and what profile() calls.
#include <cmath>

#include "python/record/context_manager.hpp"
#include "python/record/holds.hpp"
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
  bool settled;  // whether a decorator's site has been asked for
  Holds holds;
};

struct Span {
  PyObject base;
  stepscope_token token;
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
  *scope = {.base = scope->base, .name = Py_NewRef(name), .cat = Py_XNewRef(cat)};
  return &scope->base;
}

void scope_dealloc(PyObject* self) {
  Scope& scope = as_scope(self);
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
  static constexpr std::array kNames{"name", "cat", "args", "flops", "bytes"};
  std::array<PyObject*, kNames.size()> values{};
  if (!Signature{function, kNames, 1, 2}.parse(args, count, keywords, values.data()))
    return nullptr;
  const auto [name, cat, arguments, flops, bytes] = values;
  if (!check_str(name, "name") || !check_str(cat, "cat")) return nullptr;
  if (is_given(arguments) && !PyDict_Check(arguments)) {
    return PyErr_Format(PyExc_TypeError, "args must be a dict, not %s",
                        Py_TYPE(arguments)->tp_name);
  }
  Owned self(new_scope(name, cat));
  if (!self) return nullptr;
  Scope& scope = as_scope(self.get());
  if (is_given(arguments) && PyDict_GET_SIZE(arguments) > 0) scope.args = Py_NewRef(arguments);
  const bool valid =
      read_amount(flops, "flops", scope.flops) && read_amount(bytes, "bytes", scope.bytes);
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
template <class Result>
[[gnu::noinline]] bool describe(Scope& scope, Result (*use)(const stepscope_scope_info*) noexcept,
                                Result& result) {
  const Owned json(scope.args != nullptr ? PyObject_CallOneArg(helpers.args_to_json, scope.args)
                                         : nullptr);
  if (scope.args != nullptr && !json) return false;
  const Text name(scope.name);
  const Text cat(scope.cat);
  const Text args(json.get());
  const stepscope_scope_info info{name, cat, args, scope.flops, scope.bytes};
  result = use(&info);
  return true;
}

PyObject* scope_enter(PyObject* self) {
  Scope& scope = as_scope(self);
  stepscope_token token = 0;
  if (recording()) {
    if (!note_place()) return nullptr;
    const bool plain = scope.args == nullptr && scope.flops == 0 && scope.bytes == 0;
    const uint32_t site =
        scope.site == 0 && plain ? site_cache.find(scope.name, scope.cat) : scope.site;
    if (site != 0) {
      token = stepscope_site_begin(site);
    } else if (!describe(scope, stepscope_scope_begin, token)) {
      return nullptr;
    }
  }
  scope.holds.push(token);
  return Py_NewRef(self);
}

PyObject* scope_exit(PyObject* self) {
  if (const stepscope_token token = as_scope(self).holds.pop()) stepscope_scope_end(token);
  Py_RETURN_NONE;
}

// For one call of a decorated function. Unlike a pair of calls, `with` cannot be interrupted
// between beginning and being ready to end.
PyObject* copy_for_call(PyObject* /*module*/, PyObject* self) {
  if (!Py_IS_TYPE(self, scope_type)) return PyErr_Format(PyExc_TypeError, "not a scope");
  Scope& scope = as_scope(self);
  if (!scope.settled && recording()) [[unlikely]] {
    if (!describe(scope, stepscope_site_register, scope.site)) return nullptr;
    scope.settled = true;
  }
  PyObject* made = new_scope(scope.name, scope.cat);
  if (made == nullptr) return nullptr;
  Scope& copy = as_scope(made);
  copy.args = Py_XNewRef(scope.args);
  copy.flops = scope.flops;
  copy.bytes = scope.bytes;
  copy.site = scope.site;
  return made;
}

// cloudpickle takes a decorated function's scope along.
PyObject* scope_reduce(PyObject* self, PyObject* /*unused*/) {
  const Scope& scope = as_scope(self);
  const Owned module(PyImport_ImportModule("stepscope._profile"));
  PyObject* rebuild = module ? PyObject_GetAttrString(module.get(), "_rebuild_scope") : nullptr;
  return Py_BuildValue("N(ONOdd)", rebuild, scope.name,
                       scope.cat != nullptr ? Py_NewRef(scope.cat) : PyUnicode_FromString(""),
                       scope.args != nullptr ? scope.args : Py_None, scope.flops, scope.bytes);
}

PyObject* begin_span(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                     PyObject* keywords) {
  const Owned scope(parse_scope("begin", args, count, keywords));
  Owned span(scope ? PyType_GenericAlloc(span_type, 0) : nullptr);
  if (!span || !recording()) return span.release();
  const bool begun = note_place() && describe(as_scope(scope.get()), stepscope_span_begin,
                                              as_span(span.get()).token);
  return begun ? span.release() : nullptr;
}

PyObject* span_end(PyObject* self, PyObject* /*unused*/) {
  stepscope_span_end(std::exchange(as_span(self).token, 0));
  Py_RETURN_NONE;
}

void span_dealloc(PyObject* self) {
  stepscope_span_abandon(as_span(self).token);
  free_instance(self);
}

std::array<PyMethodDef, 2> span_methods{{
    {"end", span_end, METH_NOARGS,
     "end($self, /)\n--\n\nEnd the span, from any thread. A second call does nothing."},
}};

std::array<PyMethodDef, 4> functions{{
    {"scope", as_method(make_scope), METH_FASTCALL | METH_KEYWORDS,
     "scope(name, cat='', *, args=None, flops=0, bytes=0)\n--\n\n"
     "Time a `with` block. Scopes nest, per thread and per asyncio task."},
    {"begin", as_method(begin_span), METH_FASTCALL | METH_KEYWORDS,
     "begin(name, cat='', *, args=None, flops=0, bytes=0)\n--\n\n"
     "Begin a span, which may overlap others and end on any thread."},
    {"copy_for_call", copy_for_call, METH_O, "copy_for_call(scope, /)\n--\n\n"},
}};

}  // namespace

bool add_scopes(PyObject* module) {
  scope_type = add_context_manager<scope_enter, scope_exit>(
      module, "stepscope.Scope", sizeof(Scope), scope_dealloc,
      {"__reduce__", scope_reduce, METH_NOARGS, nullptr});
  span_type = add_type(module, "stepscope.Span", sizeof(Span), span_dealloc, span_methods.data());
  return scope_type != nullptr && span_type != nullptr &&
         PyModule_AddFunctions(module, functions.data()) == 0;
}

}  // namespace stepscope::python
