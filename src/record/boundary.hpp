// What the exported functions share.
#pragma once

#include <pthread.h>
#include <stepscope/stepscope.h>

#include <cerrno>
#include <cmath>
#include <string_view>

#include "format/records.hpp"

namespace stepscope::record {

inline std::string_view view(stepscope_text text) {
  return text.data == nullptr ? std::string_view() : std::string_view(text.data, text.size);
}

inline format::Site site_of(const stepscope_scope_info& info) {
  const auto amount = [](double value) { return std::isfinite(value) && value > 0 ? value : 0; };
  return {.name = view(info.name),
          .cat = view(info.cat),
          .args = view(info.args),
          .flops = amount(info.flops),
          .bytes = amount(info.bytes)};
}

[[gnu::cold]] void switch_off_after_exception() noexcept;

// Neither an exception nor a changed errno reaches the program, and pthread_cancel() waits.
template <class Call>
auto guarded(Call call) noexcept -> decltype(call()) {
  struct Shield {
    int saved_errno = errno;
    int cancel_state = 0;
    Shield() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); }
    ~Shield() {
      pthread_setcancelstate(cancel_state, nullptr);
      errno = saved_errno;
    }
  } const shield;
  try {
    return call();
  } catch (const std::exception&) {
    switch_off_after_exception();
    return decltype(call())();
  }
}

}  // namespace stepscope::record
