// The samples, tokens and FLOPs of PyTorch's passes, by the rules of docs/throughput.md.
#pragma once

#include <map>
#include <tuple>
#include <utility>

#include "format/records.hpp"
#include "python/auto/inputs.hpp"
#include "watch/step_rule.hpp"

namespace stepscope::python {

class Loop;

void record_amount(const format::Series& series, double amount);

// Null, with no exception, if the object refuses.
Owned weak_reference(PyObject* object);

// One thread's. A round is the passes that lead to one backward pass, and so has one batch.
// Functions that return false have set an exception.
class Work {
 public:
  struct Counts {
    watch::FlopCounts flops;
    bool failed = false;
    uint64_t changes = 0;  // of any model, when it was last used
    uint64_t last_pass = 0;
  };
  struct Model;

  struct Amounts {
    double samples = 0;
    double tokens = 0;
    double flops = 0;
    bool operator==(const Amounts&) const = default;
    void record() const;
  };

  // A call in progress. It has no destructor, as it lives across that call.
  struct Pass {
    Model* model = nullptr;
    Counts* counts = nullptr;
    watch::FlopCounts::Size size;
    bool trains = false;
    bool is_counted = false;
    int64_t counted_from = 0;
    uint64_t backward_passes = 0;
    bool has_last_batch = false;
    bool notes_batch = false;
  };

  // What the other functions have found since it was last taken.
  Amounts take_found() { return std::exchange(found_, {}); }

  bool before_pass(const Loop& loop, PyObject* model, const watch::StepRule::Forward& call,
                   const Inputs& inputs, Pass& pass);
  // Of a pass whose edges are not ours, so that its FLOPs are known only if it was counted before.
  bool note_pass(const Loop& loop, PyObject* model, const watch::StepRule::Forward& call,
                 const Inputs& inputs);
  bool before_backward(const Loop& loop, Pass& pass);
  // As those, but they never count. `model` may be null if the pass has its own already.
  bool place_pass(const Loop& loop, PyObject* model, const watch::StepRule::Forward& call,
                  const Inputs& inputs, Pass& pass);
  void place_backward(Pass& pass);
  // These take a call's result and hand it on, null or not.
  PyObject* after_pass(const Pass& pass, PyObject* result);
  PyObject* after_backward(const Pass& pass, PyObject* roots, bool accumulates, PyObject* result);

  void note_fetch() {
    fetches_ = fetched_since_pass_ = true;
    ++unused_fetches_;
  }
  [[nodiscard]] bool is_last_batch(PyObject* tensor) const;
  void note_batch(PyObject* tensor) { last_batch_ = weak_reference(tensor); }
  // At each update, and before any swap: PyTorch refuses one of a tensor with a weak reference.
  void forget_batch() { last_batch_ = nullptr; }

  // What piles up in a loop whose batches or passes lead to nothing.
  using Backlog = std::pair<int64_t, double>;
  [[nodiscard]] Backlog backlog() const {
    return {unused_fetches_, round_.is_over ? 0 : round_.size.length};
  }
  void note_update(watch::StepRule::Id optimizer);
  void note_step(const PyObject* name);

  int closures = 0;  // an optimizer may call one several times for a batch

 private:
  struct Batch {
    double samples = 0;
    double tokens = 0;
  };
  struct Round {
    uint64_t models = 0;  // a few bits for each
    watch::FlopCounts::Size size;
    Batch batch;
    double flops = 0;
    bool has_all_flops = true;
    int backward_passes = 0;
    bool is_over = true;
  };

  void add(Batch& batch);
  bool take_fetch();
  bool infers_on_new_batch(const Model& model, bool has_own_steps);
  bool is_new_batch(const Model& model, Pass& pass);
  bool meet_pass(const Loop& loop, PyObject* model, const watch::StepRule::Forward& call,
                 const Inputs& inputs, Pass& pass);
  std::optional<double> flops_of(const Pass& pass, PyObject* subject, PyObject*& result);
  void record_flops();

  uint32_t recording_ = 0;
  Amounts found_;
  Round round_;
  Batch awaiting_update_;
  std::map<std::tuple<uint64_t, int, watch::StepRule::Id>, Counts> backward_counts_;
  uint64_t counts_replaced_ = 0;
  uint64_t backward_passes_ = 0;
  bool lacks_a_round_ = false;  // the others would pass for a whole step

  const Model* lead_ = nullptr;  // of the first round since the last update
  Owned last_batch_;             // a weak reference
  bool fetches_ = false;
  bool fetched_since_pass_ = false;
  int64_t unused_fetches_ = 0;
  const Model* inference_lead_ = nullptr;  // since the last backward pass
  bool inference_fetches_ = false;

  watch::StepRule::Id first_optimizer_ = 0;
  watch::StepRule::Id second_optimizer_ = 0;  // the first other one, since that last stepped
  watch::StepRule::Id last_optimizer_ = 0;
  bool has_several_optimizers_ = false;

  const PyObject* step_name_ = nullptr;  // only compared, as is the next
  const PyObject* training_name_ = nullptr;
  bool inferred_in_step_ = false;
  uint64_t steps_begun_ = 0;
};

// How often layers have been frozen or thawed, in any thread.
inline uint64_t changes_of_models = 0;

// While a forward pass is counted, the calls of modules that it may still make. The profiler keeps
// every operator in memory.
inline int calls_left_in_count = 0;
bool note_call_in_count();

// The operators that follow do not show what the pass does, as in a graph's replay.
void spoil_flop_count();

}  // namespace stepscope::python
