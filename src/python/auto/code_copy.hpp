// What a stack needs of a code object, read without the GIL through copies that cannot fault.
#pragma once

#include <Python.h>

#include <optional>
#include <string>

namespace stepscope::python {

struct CodeCopy {
  // The part of a code object that tells it from a later one at its address.
  struct Header {
    uintptr_t file = 0;
    uintptr_t name = 0;
    uintptr_t line_table = 0;
    int first_line = 0;
    bool operator==(const Header&) const = default;
  };

  static std::optional<Header> read_header(uintptr_t code);
  static std::optional<CodeCopy> read(const Header& header);

  // `instruction` is as a frame of `code` has it.
  [[nodiscard]] uint32_t line_at(uintptr_t code, uintptr_t instruction) const;

  Header header;
  std::string file;
  std::string name;
  std::string line_table;
};

}  // namespace stepscope::python
