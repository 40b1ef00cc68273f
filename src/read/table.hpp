#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "read/json.hpp"
#include "read/text.hpp"

namespace stepscope::read {

// A column in Arrow's layout: int64, float64 or large_string.
class Column {
 public:
  enum class Type : uint8_t { integer, real, text, json };

  Column(std::string name, Type type) : name(std::move(name)), type(type) {
    if (is_text()) words.push_back(0);
  }

  void add(int64_t value) { push(value, true); }
  void add(double value) { push(std::bit_cast<int64_t>(value), true); }
  void add(std::string_view value) {
    if (type == Type::json) {
      append_json_members(text += '{', parse_args(value));
      text += '}';
    } else {
      append_valid_utf8(text, value);
    }
    push(static_cast<int64_t>(text.size()), true);
  }
  void add(std::nullopt_t /*null*/) { push(static_cast<int64_t>(text.size()), false); }

  template <class T>
  void add(const std::optional<T>& value) {
    value ? add(*value) : add(std::nullopt);
  }

  [[nodiscard]] bool is_text() const { return type == Type::text || type == Type::json; }

  std::string name;
  Type type;
  size_t size = 0;
  std::vector<uint8_t> validity;
  std::vector<int64_t> words;  // the values, or the offsets into `text`
  std::string text;

 private:
  void push(int64_t word, bool valid) {
    if (size % 8 == 0) validity.push_back(0);
    if (valid) validity.back() |= static_cast<uint8_t>(1U << (size % 8));
    words.push_back(word);
    ++size;
  }
};

struct Table {
  // Fills the columns from `first` on, one for each value.
  template <class... Values>
  void add(size_t first, const Values&... values) {
    (columns[first++].add(values), ...);
  }

  std::vector<Column> columns;
  std::vector<std::string> warnings;
};

template <class T>
std::optional<T> only_if(bool present, T value) {
  return present ? std::optional<T>(value) : std::nullopt;
}

}  // namespace stepscope::read
