#include "python/auto/code_copy.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "os/process.hpp"

namespace stepscope::python {
namespace {

constexpr size_t kLongestText = 1024;
constexpr size_t kLongestTable = 4 << 20;
constexpr int64_t kInstructionSize = 2;

uintptr_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

std::optional<std::string> copy_bytes(uintptr_t from, size_t size) {
  std::string bytes(size, '\0');
  return os::copy_safely(bytes.data(), from, size) ? std::optional(bytes) : std::nullopt;
}

void append_utf8(std::string& text, uint32_t letter) {
  constexpr std::array<uint32_t, 4> kLeads{0, 0xc0, 0xe0, 0xf0};
  unsigned more = letter < 0x80 ? 0 : letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads.at(more) | letter >> (6 * more));
  while (more-- > 0) text += static_cast<char>(0x80 | (letter >> (6 * more) & 0x3f));
}

std::optional<std::string> copy_str(uintptr_t str) {
  PyASCIIObject head;
  if (!os::copy_safely(&head, str, sizeof head) || head.ob_base.ob_type != &PyUnicode_Type ||
      head.state.compact == 0 || head.state.kind == 0 || head.state.kind > 4) {
    return std::nullopt;
  }
  const size_t width = head.state.kind;
  const auto bytes =
      copy_bytes(str + (head.state.ascii != 0 ? sizeof head : sizeof(PyCompactUnicodeObject)),
                 width * std::min(static_cast<size_t>(head.length), kLongestText));
  if (!bytes) return std::nullopt;
  std::string text;
  for (size_t at = 0; at < bytes->size(); at += width) {
    uint32_t letter = 0;
    std::memcpy(&letter, bytes->data() + at, width);
    append_utf8(text, letter);
  }
  return text;
}

#if PY_MINOR_VERSION == 10

// Pairs of bytes: how many bytes of code, and how many lines further on they are.
int64_t lines_before(std::string_view table, int64_t offset) {
  int64_t lines = 0;
  for (; table.size() >= 2 && offset >= 0; table.remove_prefix(2)) {
    offset -= static_cast<uint8_t>(table[0]);
    if (const auto change = static_cast<int8_t>(table[1]); change != INT8_MIN) lines += change;
  }
  return lines;
}

#else

int64_t signed_varint(std::string_view bytes) {
  uint64_t value = 0;
  for (unsigned index = 0; index < std::min<size_t>(bytes.size(), 6); ++index) {
    value |= static_cast<uint64_t>(bytes[index] & 0x3f) << (6 * index);
    if ((bytes[index] & 0x40) == 0) break;
  }
  const auto size = static_cast<int64_t>(value >> 1);
  return (value & 1) != 0 ? -size : size;
}

// An entry begins at each byte with the top bit set, which also holds its form and how many
// instructions it covers.
int64_t lines_before(std::string_view table, int64_t offset) {
  enum Form : uint8_t { same_line = 10, two_lines_on = 12, no_columns = 13, long_form = 14 };
  int64_t lines = 0;
  for (size_t at = 0; at < table.size() && offset >= 0; ++at) {
    const auto byte = static_cast<uint8_t>(table[at]);
    if (byte < 0x80) continue;
    offset -= ((byte & 7) + 1) * kInstructionSize;
    const int form = byte >> 3 & 0xf;
    if (form >= same_line && form <= two_lines_on) lines += form - same_line;
    if (form == no_columns || form == long_form) lines += signed_varint(table.substr(at + 1));
  }
  return lines;
}

#endif

}  // namespace

std::optional<CodeCopy::Header> CodeCopy::read_header(uintptr_t code) {
  PyCodeObject copy;
  if (!os::copy_safely(&copy, code, sizeof copy) ||
      reinterpret_cast<PyObject*>(&copy)->ob_type != &PyCode_Type) {
    return std::nullopt;
  }
  return Header{address(copy.co_filename), address(copy.co_name), address(copy.co_linetable),
                copy.co_firstlineno};
}

std::optional<CodeCopy> CodeCopy::read(const Header& header) {
  PyVarObject table;
  if (!os::copy_safely(&table, header.line_table, sizeof table) ||
      table.ob_base.ob_type != &PyBytes_Type ||
      static_cast<size_t>(table.ob_size) > kLongestTable) {
    return std::nullopt;
  }
  // The bytes follow the hash, whose field is deprecated and cannot be named.
  auto lines = copy_bytes(header.line_table + sizeof table + sizeof(Py_hash_t),
                          static_cast<size_t>(table.ob_size));
  auto file = copy_str(header.file);
  auto name = copy_str(header.name);
  if (!lines || !file || !name) return std::nullopt;
  return CodeCopy{header, std::move(*file), std::move(*name), std::move(*lines)};
}

uint32_t CodeCopy::line_at([[maybe_unused]] uintptr_t code, uintptr_t instruction) const {
#if PY_MINOR_VERSION == 10
  const int64_t offset = static_cast<int32_t>(instruction) * kInstructionSize;
#else
  const auto offset =
      static_cast<int64_t>(instruction - code - offsetof(PyCodeObject, co_code_adaptive));
#endif
  return static_cast<uint32_t>(
      std::max<int64_t>(header.first_line + lines_before(line_table, offset), 0));
}

}  // namespace stepscope::python
