// Named values for scopes, events and tags. Included by stepscope.hpp.
#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

namespace stepscope {

// A number, a truth value or a text. It refers to the text, so pass it on at once.
class Value {
 public:
  template <class T>
  Value(const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value_.emplace<bool>(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      value_.emplace<double>(static_cast<double>(value));
    } else if constexpr (std::is_unsigned_v<T>) {
      value_.emplace<unsigned long long>(value);
    } else if constexpr (std::is_integral_v<T>) {
      value_.emplace<long long>(value);
    } else {
      value_.emplace<std::string_view>(value);
    }
  }

  void append_json(std::string& out) const {
    std::visit([&](auto value) { append(out, value); }, value_);
  }

 private:
  static void append(std::string& out, bool value) { out += value ? "true" : "false"; }

  static void append(std::string& out, std::string_view text) {
    constexpr std::string_view kHex = "0123456789abcdef";
    out += '"';
    for (const char letter : text) {
      const auto byte = static_cast<unsigned char>(letter);
      if (byte < 0x20) {
        out.append("\\u00").append({kHex[byte / 16], kHex[byte % 16]});
        continue;
      }
      if (letter == '"' || letter == '\\') out += '\\';
      out += letter;
    }
    out += '"';
  }

  template <class Number>
  static void append(std::string& out, Number value) {
    if constexpr (std::is_floating_point_v<Number>) {
      if (!std::isfinite(value)) {  // JSON has no such numbers
        out += std::isnan(value) ? "\"nan\"" : value > 0 ? "\"inf\"" : "\"-inf\"";
        return;
      }
    }
    std::array<char, 32> digits{};
    out.append(digits.data(), std::to_chars(digits.data(), digits.data() + 32, value).ptr);
  }

  std::variant<bool, long long, unsigned long long, double, std::string_view> value_;
};

struct Arg {
  Arg(std::string_view arg_name, Value arg_value) : name(arg_name), value(arg_value) {}
  std::string_view name;
  Value value;
};

using Args = std::initializer_list<Arg>;

namespace detail {

inline std::string to_json(Args args) {
  std::string json;
  for (const Arg& arg : args) {
    json += json.empty() ? '{' : ',';
    Value(arg.name).append_json(json);
    json += ':';
    arg.value.append_json(json);
  }
  if (!json.empty()) json += '}';
  return json;
}

}  // namespace detail
}  // namespace stepscope
