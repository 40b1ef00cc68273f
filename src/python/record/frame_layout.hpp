// Where this interpreter keeps what a stack is made of.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

struct _object;  // NOLINT(bugprone-reserved-identifier): PyObject, without including Python.h

namespace stepscope::python {

struct FrameLayout {
  static constexpr uintptr_t kTagBits = 3;  // of a reference in a frame, from 3.14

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

// False if this thread runs no function of that name, which is interned. Python's own way to look
// would make an object of each frame.
bool may_be_running(const _object* name);

// A new reference to the first argument of a running function's frame, or null with no exception.
// `f_locals` would copy all the function's variables, and keep their tensors alive.
_object* first_argument(_object* frame);

// A new dict of a running function's variables, or null with an exception set.
_object* variables_of(_object* frame);

}  // namespace stepscope::python
