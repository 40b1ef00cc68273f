// Where this interpreter keeps what a stack is made of.
#pragma once

#include <cstddef>
#include <optional>

namespace stepscope::python {

struct FrameLayout {
  size_t top;         // in a thread's state
  bool top_is_boxed;  // it then leads to a _PyCFrame
  size_t top_in_box;
  size_t code;  // these three are in a frame
  size_t previous;
  size_t instruction;  // an index before 3.11, and then an address
  std::optional<size_t> owner;
  char first_foreign_owner;  // frames of this owner and later ones run no Python code
};

// Nothing for an interpreter that is newer than this code.
std::optional<FrameLayout> frame_layout();

}  // namespace stepscope::python
