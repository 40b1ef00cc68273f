// The tensors that a pass is given, by their shapes alone.
#pragma once

#include "python/record/support.hpp"
#include "watch/flop_counts.hpp"

namespace stepscope::python {

// It borrows from the call's arguments.
struct Inputs {
  PyObject* first = nullptr;  // the first argument that is a plain tensor
  PyObject* batch = nullptr;  // `input_ids`, else the first such tensor, also in a list or a dict

  struct Form {
    bool are_ids = false;
    bool is_in_list = false;
    int dimensions = 0;  // of the batch, as are the elements; 0 without one
    uint64_t flags = 0;  // a hash of the arguments that may choose what the pass does
    double elements = 0;
    watch::FlopCounts::Size size;  // of the tensors that have as many rows as the batch
    bool operator==(const Form&) const = default;

    // It differs between inputs whose FLOPs cannot be told from their size.
    [[nodiscard]] uint64_t kind() const;
  };
  Form form;

  // `name` is null for a positional argument.
  void add(PyObject* name, PyObject* value, int depth = 0);

 private:
  void add_tensor(PyObject* tensor, bool is_named_ids, bool in_list);

  int looked_at_ = 0;
};

}  // namespace stepscope::python
