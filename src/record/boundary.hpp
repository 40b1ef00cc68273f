// What the exported functions share.
#pragma once

#include <stepscope/stepscope.h>

#include <cerrno>
#include <string_view>

namespace stepscope::record {

inline std::string_view view(stepscope_text text) {
  return text.data == nullptr ? std::string_view() : std::string_view(text.data, text.size);
}

[[gnu::cold]] void switch_off_after_exception() noexcept;

// Neither an exception nor a changed errno reaches the program.
template <class Call>
auto guarded(Call call) noexcept -> decltype(call()) {
  struct KeepErrno {
    int saved = errno;
    ~KeepErrno() { errno = saved; }
  } const keep;
  try {
    return call();
  } catch (const std::exception&) {
    switch_off_after_exception();
    return decltype(call())();
  }
}

}  // namespace stepscope::record
