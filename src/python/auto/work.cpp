#include "python/auto/work.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>
#include <utility>

#include "format/found_work.hpp"
#include "os/process.hpp"
#include "python/auto/torch_calls.hpp"

namespace stepscope::python {

// With one kind of input.
struct Work::Model {
  Owned alive;  // a weak reference, as another may come to have its address
  uint64_t bits = 0;
  double samples_in_a_row = 0;
  double tokens_in_an_element = 0;
  int each_pass_has_a_batch = 0;
  int has_flops = 0;
  int patience = 1;
  bool has_trained = false;
  std::array<Counts, 2> counts;  // without gradients, and with them
};

namespace {

constexpr size_t kMostKindsOfPass = 256;

PyObject* describe_batch = nullptr;
PyObject* begin_count = nullptr;
PyObject* end_count = nullptr;
PyObject* refuse_count = nullptr;
uint64_t models_met = 0;
int count_patience = 1;
bool count_is_spoiled = false;

bool refers_to(const Owned& reference, PyObject* object) {
  return reference && Owned(PyObject_CallNoArgs(reference.get())).get() == object;
}

// Null if there are too many, or with an exception.
Work::Model* find_model(PyObject* object, const Inputs& inputs) {
  // Never destroyed, as threads may run while the process exits.
  static auto& models = *new std::deque<Work::Model>;
  static auto& by_key = *new std::map<std::pair<PyObject*, uint64_t>, Work::Model*>;
  const std::pair key(object, inputs.form.kind());
  if (const auto known = by_key.find(key);
      known != by_key.end() && (!known->second->alive || refers_to(known->second->alive, object)))
    return known->second;
  // A sweep makes any number of models, one after the other. Others point to a slot, so it stays.
  Work::Model* slot = nullptr;
  if (models.size() >= kMostKindsOfPass) {
    const auto gone = std::ranges::find_if(
        models, [](const Work::Model& model) { return refers_to(model.alive, Py_None); });
    if (gone == models.end()) return nullptr;
    slot = &*gone;
    slot->alive = nullptr;
    std::erase_if(by_key, [&](const auto& entry) { return entry.second == slot; });
  }
  const Owned facts(PyObject_CallFunctionObjArgs(
      describe_batch, object, inputs.batch, inputs.form.are_ids ? Py_True : Py_False,
      inputs.form.is_in_list ? Py_True : Py_False, nullptr));
  std::mt19937_64 random(models_met++);
  Work::Model model{.alive = facts ? weak_reference(object) : nullptr, .bits = random()};
  for (int halving = 0; halving < 2; ++halving) model.bits &= random();
  if (!facts ||
      PyArg_ParseTuple(facts.get(), "ddppi", &model.samples_in_a_row, &model.tokens_in_an_element,
                       &model.each_pass_has_a_batch, &model.has_flops, &model.patience) == 0)
    return nullptr;
  count_patience = model.patience;
  if (slot == nullptr) slot = &models.emplace_back();
  *slot = std::move(model);
  return by_key[key] = slot;
}

bool count_if_due(Work::Pass& pass, PyObject* model) {
  constexpr int kMostCalls = 8192;
  if (pass.counts == nullptr || pass.counts->failed) return true;
  if (std::exchange(pass.counts->changes, changes_of_models) != changes_of_models)
    pass.counts->flops.doubt();
  if (!pass.counts->flops.is_due(pass.size, count_patience)) return true;
  pass.counted_from = os::monotonic_ns();
  const Owned begun(PyObject_CallOneArg(begin_count, model));
  pass.is_counted = begun.get() == Py_True;
  if (pass.is_counted) count_is_spoiled = false;
  if (pass.is_counted && model != Py_None) calls_left_in_count = kMostCalls;
  return begun != nullptr;
}

PyObject* set_work_helpers(PyObject* /*module*/, PyObject* args) {
  if (PyArg_ParseTuple(args, "OOOO", &describe_batch, &begin_count, &end_count, &refuse_count) == 0)
    return nullptr;
  Py_INCREF(args);  // keeps them for good
  if (describe_batch == Py_None) describe_batch = nullptr;
  Py_RETURN_NONE;
}

PyObject* recount_flops(PyObject* /*module*/, PyObject* /*unused*/) {
  ++changes_of_models;
  Py_RETURN_NONE;
}

std::array<PyMethodDef, 3> work_functions{{
    {"recount_flops", recount_flops, METH_NOARGS, nullptr},
    {"set_work_helpers", set_work_helpers, METH_VARARGS, nullptr},
}};

}  // namespace

void record_amount(const format::Series& series, double amount) {
  if (amount == 0) return;
  stepscope_host_value({series.name.data(), series.name.size()},
                       {series.unit.data(), series.unit.size()}, static_cast<int>(series.kind),
                       amount);
}

Owned weak_reference(PyObject* object) {
  Owned reference(PyWeakref_NewRef(object, nullptr));
  if (!reference) PyErr_Clear();
  return reference;
}

bool note_call_in_count() {
  return --calls_left_in_count > 0 ||
         Owned(PyObject_CallFunction(refuse_count, "s", "a pass has too many operators"));
}

void spoil_flop_count() { count_is_spoiled = true; }

void Work::Amounts::record() const {
  record_amount(format::kFoundFlops, flops);
  record_amount(format::kFoundSamples, samples);
  record_amount(format::kFoundTokens, tokens);
}

void Work::add(Batch& batch) {
  found_.samples += std::exchange(batch.samples, 0);
  found_.tokens += std::exchange(batch.tokens, 0);
}

void Work::note_step(const PyObject* name) {
  if (recording_ != auto_recording && closures == 0) {
    *this = {};
    recording_ = auto_recording;
  }
  ++steps_begun_;
  step_name_ = name;
  inferred_in_step_ = false;
}

bool Work::take_fetch() {
  if (unused_fetches_ == 0) return false;
  --unused_fetches_;
  return true;
}

// An encoder and its head may each be called for one batch.
bool Work::infers_on_new_batch(const Model& model, bool has_own_steps) {
  const bool is_first = !std::exchange(inferred_in_step_, true);
  if (inference_lead_ == nullptr) inference_lead_ = &model;
  if (take_fetch()) return inference_fetches_ = true;
  return !inference_fetches_ && (has_own_steps ? is_first : inference_lead_ == &model);
}

bool Work::is_last_batch(PyObject* tensor) const { return refers_to(last_batch_, tensor); }

bool Work::is_new_batch(const Model& model, Pass& pass) {
  const bool is_unfetched = fetches_ && !take_fetch();
  const bool is_again = (is_unfetched || closures > 0) && pass.has_last_batch;
  pass.notes_batch = fetches_ || closures > 0;
  if (lead_ == nullptr) lead_ = &model;
  // A GAN shows its discriminator the fakes too.
  return !is_again && (!has_several_optimizers_ || (lead_ == &model && !is_unfetched));
}

bool Work::place_pass(const Loop& loop, PyObject* model, const watch::StepRule::Forward& call,
                      const Inputs& inputs, Pass& pass) {
  if (describe_batch == nullptr ||
      (call.helper && (!call.is_compiled || inputs.batch == nullptr)) || loop.request.model != 0 ||
      loop.rule().is_in_rollout())
    return true;
  if (model != nullptr && inputs.batch != nullptr) pass.model = find_model(model, inputs);
  Model* known = pass.model;
  if (PyErr_Occurred() != nullptr) return false;
  // Evaluation may leave gradients on. A frozen part of a model may be in eval mode for good.
  const bool was_switched = backward_passes_ == 0 || (known != nullptr && known->has_trained);
  pass.trains = call.with_gradients && (call.training || !was_switched);
  if (pass.trains && round_.is_over) round_ = {.is_over = false};
  if (known == nullptr) {
    round_.has_all_flops = round_.has_all_flops && !pass.trains;
    return true;
  }
  pass.size = inputs.form.size;
  pass.backward_passes = backward_passes_;
  if (known->has_flops != 0) pass.counts = &known->counts.at(call.with_gradients ? 1 : 0);
  Batch batch{known->samples_in_a_row * inputs.form.size.rows,
              known->tokens_in_an_element * inputs.form.elements};

  if (!pass.trains) {
    const bool is_marked = program_marks();
    // A teacher's pass, in a training step.
    if (is_marked ? step_name_ == training_name_ : loop.driven && loop.rule().is_amid_training()) {
      pass.counts = nullptr;
    } else if (infers_on_new_batch(*known, is_marked || loop.driven)) {
      add(batch);
    }
    return true;
  }
  known->has_trained = known->has_trained || call.training;
  if (known->each_pass_has_a_batch != 0) {
    add(batch);
  } else if (round_.models == 0 && is_new_batch(*known, pass)) {
    round_.batch = batch;
  } else if (round_.models != 0 && fetched_since_pass_ && lead_ == known && take_fetch()) {
    round_.batch.samples += batch.samples;  // several batches' losses are summed
    round_.batch.tokens += batch.tokens;
  }
  fetched_since_pass_ = false;
  if (round_.models == 0) round_.size = {inputs.form.size.rows, 0};
  round_.size.length += inputs.form.size.length * inputs.form.size.rows / round_.size.rows;
  round_.models |= known->bits;
  round_.backward_passes = 0;
  return true;
}

bool Work::meet_pass(const Loop& loop, PyObject* model, const watch::StepRule::Forward& call,
                     const Inputs& inputs, Pass& pass) {
  pass.has_last_batch = is_last_batch(inputs.batch);
  if (!place_pass(loop, model, call, inputs, pass)) return false;
  if (pass.notes_batch) note_batch(inputs.batch);
  return true;
}

bool Work::before_pass(const Loop& loop, PyObject* model, const watch::StepRule::Forward& call,
                       const Inputs& inputs, Pass& pass) {
  return meet_pass(loop, model, call, inputs, pass) && count_if_due(pass, model);
}

bool Work::note_pass(const Loop& loop, PyObject* model, const watch::StepRule::Forward& call,
                     const Inputs& inputs) {
  Pass pass;
  return meet_pass(loop, model, call, inputs, pass) && after_pass(pass, Py_None) != nullptr;
}

// Python gives a number, None if this pass would not do, or False if none will.
std::optional<double> Work::flops_of(const Pass& pass, PyObject* subject, PyObject*& result) {
  if (pass.is_counted) {
    calls_left_in_count = 0;
    HeldError error;
    error.take();
    const bool is_whole = result != nullptr && !count_is_spoiled;
    const Owned flops(PyObject_CallFunctionObjArgs(end_count, is_whole ? subject : Py_Ellipsis,
                                                   pass.trains ? Py_True : Py_False, nullptr));
    error.take();
    if (!error.give_back()) Py_CLEAR(result);
    pass.counts->failed = flops.get() == Py_False;
    if (flops && PyFloat_Check(flops.get())) {
      pass.counts->flops.add(pass.size, PyFloat_AS_DOUBLE(flops.get()));
      // The step is ours, unless it is one of the warm-up anyway.
      if (steps_begun_ > 1) {
        record_amount({format::kOwnPause, "ns", format::SeriesKind::change},
                      static_cast<double>(os::monotonic_ns() - pass.counted_from));
      }
    }
  }
  lacks_a_round_ = lacks_a_round_ || (pass.trains && pass.counts != nullptr && pass.counts->failed);
  return pass.counts != nullptr && !pass.counts->failed ? pass.counts->flops.estimate(pass.size)
                                                        : std::nullopt;
}

void Work::record_flops() {
  const double flops = std::exchange(round_.flops, 0);
  if (round_.has_all_flops && !lacks_a_round_) found_.flops += flops;
}

PyObject* Work::after_pass(const Pass& pass, PyObject* result) {
  const std::optional<double> flops = flops_of(pass, result, result);
  if (result == nullptr) return nullptr;
  if (!pass.trains) {
    found_.flops += std::round(flops.value_or(0));
    return result;
  }
  round_.flops += std::round(flops.value_or(0));
  round_.has_all_flops = round_.has_all_flops && flops;
  if (pass.backward_passes != backward_passes_) record_flops();  // it held its backward pass
  return result;
}

bool Work::before_backward(const Loop& loop, Pass& pass) {
  if (loop.forwards == 0) place_backward(pass);
  return count_if_due(pass, Py_None);
}

void Work::place_backward(Pass& pass) {
  constexpr int kMostInARound = 8;
  if (round_.models == 0 || !round_.has_all_flops) return;
  // With the same modules, a generator's backward pass goes further than a discriminator's.
  const std::tuple key(round_.models, std::min(round_.backward_passes++, kMostInARound),
                       has_several_optimizers_ ? last_optimizer_ : 0);
  pass.trains = true;
  pass.size = round_.size;
  if (backward_counts_.size() >= kMostKindsOfPass && !backward_counts_.contains(key)) {
    // Without new models, each would push out one that is needed again.
    if (counts_replaced_ >= kMostInARound * models_met) return;
    ++counts_replaced_;
    auto node = backward_counts_.extract(std::ranges::min_element(
        backward_counts_, {}, [](const auto& entry) { return entry.second.last_pass; }));
    node.key() = key;
    node.mapped() = {};
    backward_counts_.insert(std::move(node));
  }
  pass.counts = &backward_counts_[key];
  pass.counts->last_pass = backward_passes_;
}

PyObject* Work::after_backward(const Pass& pass, PyObject* roots, bool accumulates,
                               PyObject* result) {
  const std::optional<double> flops = flops_of(pass, roots, result);
  if (result == nullptr) return nullptr;
  round_.flops += std::round(flops.value_or(0));
  round_.has_all_flops = round_.has_all_flops && (flops || !pass.trains);
  if (!accumulates) return result;
  ++backward_passes_;
  training_name_ = step_name_;
  inference_lead_ = nullptr;
  inference_fetches_ = false;
  round_.is_over = true;
  if (pass.trains) record_flops();
  awaiting_update_.samples += std::exchange(round_.batch.samples, 0);
  awaiting_update_.tokens += std::exchange(round_.batch.tokens, 0);
  if (!has_several_optimizers_) add(awaiting_update_);
  return result;
}

// Of several optimizers, the batches are those of the first.
void Work::note_update(watch::StepRule::Id optimizer) {
  if (first_optimizer_ == 0 || optimizer == second_optimizer_) {
    first_optimizer_ = optimizer;
    has_several_optimizers_ = false;
  }
  if (optimizer == first_optimizer_) {
    second_optimizer_ = 0;
    add(awaiting_update_);
  } else {
    if (second_optimizer_ == 0) second_optimizer_ = optimizer;
    has_several_optimizers_ = true;
    awaiting_update_ = {};
  }
  // The gradients may have come from autograd.grad().
  if (!round_.is_over && round_.backward_passes > 0) {
    if (optimizer == first_optimizer_) add(round_.batch);
    record_flops();
    round_.is_over = true;
  }
  last_optimizer_ = optimizer;
  lead_ = nullptr;
}

bool add_work(PyObject* module) {
  return PyModule_AddFunctions(module, work_functions.data()) == 0;
}

}  // namespace stepscope::python
