// Builds dicts and lists out of the engine's values.
#pragma once

#include "python/read/dicts.hpp"

namespace stepscope::python {

namespace nb = nanobind;

template <class T>
nb::object convert(const T& value) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    return to_str(value);
  } else if constexpr (std::is_base_of_v<nb::object, T>) {
    return value;
  } else if constexpr (requires { value.has_value(); }) {
    return value ? convert(*value) : nb::none();
  } else {
    return nb::cast(value);
  }
}

struct Field {
  template <class T>
  Field(const char* key, const T& value) : key(key), value(convert(value)) {}
  const char* key;
  nb::object value;
};

inline nb::dict make_dict(std::initializer_list<Field> fields) {
  nb::dict dict;
  for (const auto& [key, value] : fields) dict[key] = value;
  return dict;
}

template <class Range, class Describe>
nb::list list_of(Range&& range, Describe describe) {
  nb::list list;
  for (const auto& item : range) list.append(describe(item));
  return list;
}

inline nb::list describe_range(const format::Range& range) {
  return list_of(std::array{range.low, range.high}, std::identity());
}

template <class Compute>
auto unlocked(Compute compute) {
  const nb::gil_scoped_release release;
  return compute();
}

}  // namespace stepscope::python
