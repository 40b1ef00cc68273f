#pragma once

#include "format/records.hpp"
#include "python/record/support.hpp"

namespace stepscope::python {

// What metric() does. `unit` may be null.
PyObject* record_value(PyObject* name, PyObject* unit, format::SeriesKind kind, PyObject* value);

}  // namespace stepscope::python
