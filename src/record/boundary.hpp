// What the exported functions share.
#pragma once

#include <pthread.h>
#include <stepscope/stepscope.h>

#include <cerrno>
#include <string_view>

namespace stepscope::record {

inline std::string_view view(stepscope_text text) {
  return text.data == nullptr ? std::string_view() : std::string_view(text.data, text.size);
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
