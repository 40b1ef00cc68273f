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

// While it lives, pthread_cancel() waits. No changed errno reaches the program.
class Shield {
 public:
  Shield() {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    ++depth;
  }
  Shield(const Shield&) = delete;
  Shield& operator=(const Shield&) = delete;
  ~Shield() {
    --depth;
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = saved_errno_;
  }

  // Seen from a hook for exit or fork: a signal handler has interrupted a call that may hold a
  // lock.
  static bool is_up() { return depth > 0; }

 private:
  static inline constinit thread_local int depth = 0;
  int saved_errno_ = errno;
  int cancel_state_ = 0;
};

// No exception reaches the program either.
template <class Call>
auto guarded(Call call) noexcept -> decltype(call()) {
  const Shield shield;
  try {
    return call();
  } catch (const std::exception&) {
    switch_off_after_exception();
    return decltype(call())();
  }
}

}  // namespace stepscope::record
