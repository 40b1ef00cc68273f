#pragma once

#include "python/record/support.hpp"

namespace stepscope::python {

bool add_windows(PyObject* module);

}  // namespace stepscope::python
