// Takes a census when memory keeps growing, and stores what grew.
#pragma once

#include <functional>

#include "python/record/support.hpp"
#include "watch/holders.hpp"

namespace stepscope::python {

// A process's censuses. Between them it keeps names and numbers only.
class Censuses {
 public:
  // Nothing if it is left out or has failed, perhaps with an exception set. `dataset` is given in
  // a loader's worker.
  std::optional<format::Census> take(PyObject* dataset = Py_None);

  [[nodiscard]] int64_t count() const { return count_; }

 private:
  watch::Inventory inventory_;
  int64_t count_ = 0;
  int64_t objects_ = 0;
};

void store_census(std::string_view prefix, const format::Census& census);

// False with an exception set.
bool watch_memory(PyObject* step_name);
void note_device_level(std::string_view counter, double bytes);

bool add_census(PyObject* module);

}  // namespace stepscope::python
