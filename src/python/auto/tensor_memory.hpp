// Reads a number from a tensor's own memory, through the C interface of DLPack. PyTorch's `item()`
// goes through its whole dispatcher, which is slow once a model has emptied the caches.
#pragma once

#include <optional>

#include "python/record/support.hpp"

namespace stepscope::python {

// Nothing unless the plain `tensor` is one float32 on the host, and PyTorch has that interface.
// A lazily negated view comes with the wrong sign.
std::optional<double> peek_at_number(PyObject* tensor);

}  // namespace stepscope::python
