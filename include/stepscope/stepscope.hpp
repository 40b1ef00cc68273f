// stepscope for C++17 and later. Define STEPSCOPE_DISABLE to compile it out; the library need not
// be linked then.
#pragma once

#include <stepscope/stepscope.h>

#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <stepscope/args.hpp>
#include <string>
#include <string_view>
#include <utility>

#define STEPSCOPE_DETAIL_JOIN2(a, b) a##b
#define STEPSCOPE_DETAIL_JOIN(a, b) STEPSCOPE_DETAIL_JOIN2(a, b)
#define STEPSCOPE_DETAIL_NAME(prefix) STEPSCOPE_DETAIL_JOIN(prefix, __COUNTER__)

#ifdef STEPSCOPE_DISABLE

// Its own namespace lets files built with and without it be linked together.
#define STEPSCOPE_DETAIL_BUILD disabled
#define STEPSCOPE_DETAIL_CALL(call) decltype(call)()
#define STEPSCOPE_SCOPE(...) static_cast<void>(sizeof(::stepscope::Scope(__VA_ARGS__)))
#define STEPSCOPE_DEVICE_SCOPE(...) static_cast<void>(sizeof(::stepscope::DeviceScope(__VA_ARGS__)))
#define STEPSCOPE_STEP(...) static_cast<void>(sizeof(decltype(::stepscope::Step(__VA_ARGS__))))

#else

#define STEPSCOPE_DETAIL_BUILD v1
#define STEPSCOPE_DETAIL_CALL(call) call
#define STEPSCOPE_DETAIL_SCOPE(site, ...)                                                  \
  static ::stepscope::detail::Site<::stepscope::detail::only_literals(#__VA_ARGS__)> site; \
  const ::stepscope::Scope STEPSCOPE_DETAIL_JOIN(site, _scope)(site, __VA_ARGS__)

// Each lasts to the end of the block, and takes the arguments of the class of that name.
#define STEPSCOPE_SCOPE(...) \
  STEPSCOPE_DETAIL_SCOPE(STEPSCOPE_DETAIL_NAME(stepscope_site_), __VA_ARGS__)
#define STEPSCOPE_DEVICE_SCOPE(...) \
  const ::stepscope::DeviceScope STEPSCOPE_DETAIL_NAME(stepscope_device_)(__VA_ARGS__)
#define STEPSCOPE_STEP(...) \
  const auto STEPSCOPE_DETAIL_NAME(stepscope_step_) = ::stepscope::Step(__VA_ARGS__)

#endif

namespace stepscope {
namespace detail {

inline stepscope_text text(std::string_view view) noexcept { return {view.data(), view.size()}; }

// Whether a macro's arguments are string literals alone, and so the same at every call.
constexpr bool only_literals(std::string_view source) {
  bool quoted = false;
  for (const char letter : source) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter == '\\' || (!quoted && letter != ' ' && letter != ',')) {
      return false;
    }
  }
  return true;
}

template <bool Constant>
struct Site {
  static constexpr uint32_t kRefused = UINT32_MAX;
  std::atomic<uint32_t> id{0};
};

#ifndef STEPSCOPE_DISABLE
// Static initialisers that run before this one see "on", and the library tells them the truth.
inline constexpr uint32_t kAskTheLibrary = 1;
inline std::atomic<const uint32_t*> flag{&kAskTheLibrary};
inline const bool flag_is_bound = (flag.store(stepscope_enabled_flag()), true);
#endif

}  // namespace detail

enum class Reduce : uint8_t { last = STEPSCOPE_REDUCE_LAST, sum = STEPSCOPE_REDUCE_SUM };

enum class Memory : uint8_t {
  off = 0,
  on = STEPSCOPE_MEASURE_MEMORY,
  peak = STEPSCOPE_MEASURE_PEAK_MEMORY  // resets the kernel's high-water mark, to be exact
};

// A cudaStream_t or CUstream. Null means what it means to the file that says it.
struct Stream {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  static constexpr uintptr_t kPerThread = 2;
  [[gnu::abi_tag("per_thread")]] Stream(void* stream)  // NOLINT(google-explicit-constructor)
      : handle(stream != nullptr ? stream : reinterpret_cast<void*>(kPerThread)) {}
#else
  Stream(void* stream) : handle(stream) {}  // NOLINT(google-explicit-constructor)
#endif
  void* handle;
};

struct ScopeOptions {
  std::string_view cat = {};
  Args args = {};
  double flops = 0;
  double bytes = 0;
  Memory memory = Memory::off;
};

inline namespace STEPSCOPE_DETAIL_BUILD {
namespace internal {

inline bool maybe_on() noexcept {
#ifdef STEPSCOPE_DISABLE
  return false;
#else
  return __atomic_load_n(detail::flag.load(std::memory_order_relaxed), __ATOMIC_RELAXED) != 0;
#endif
}

inline stepscope_token begin([[maybe_unused]] bool span, std::string_view name,
                             const ScopeOptions& options, const Stream* stream = nullptr) {
  const std::string args = detail::to_json(options.args);
  const stepscope_scope_info info{detail::text(name), detail::text(options.cat), detail::text(args),
                                  options.flops, options.bytes};
  const unsigned measures = static_cast<unsigned>(options.memory) |
                            (stream != nullptr ? unsigned{STEPSCOPE_MEASURE_DEVICE} : 0);
  if (measures != 0) {
    return STEPSCOPE_DETAIL_CALL(
        (span ? stepscope_measured_span_begin : stepscope_measured_scope_begin)(
            &info, measures, stream != nullptr ? stream->handle : nullptr));
  }
  return STEPSCOPE_DETAIL_CALL((span ? stepscope_span_begin : stepscope_scope_begin)(&info));
}

}  // namespace internal

// Records into the directory `path`. Throws std::runtime_error if it cannot.
inline void start(const std::string& path = {}) {
  if (STEPSCOPE_DETAIL_CALL(stepscope_start(path.empty() ? nullptr : path.c_str())) != 0) {
    throw std::runtime_error(std::string("stepscope: ") +
                             STEPSCOPE_DETAIL_CALL(stepscope_start_error()));
  }
}

inline void stop() noexcept { STEPSCOPE_DETAIL_CALL(stepscope_stop()); }
inline bool enabled() noexcept { return STEPSCOPE_DETAIL_CALL(stepscope_enabled()) != 0; }

// Waits until all that was recorded is in the capture. False if that failed.
inline bool flush() noexcept { return !enabled() || STEPSCOPE_DETAIL_CALL(stepscope_flush()) != 0; }

inline void tag(std::string_view key, const Value& value) {
  if (!internal::maybe_on()) return;
  std::string json;
  value.append_json(json);
  STEPSCOPE_DETAIL_CALL(stepscope_tag(detail::text(key), detail::text(json)));
}

inline void name_thread(std::string_view name) noexcept {
  STEPSCOPE_DETAIL_CALL(stepscope_name_thread(detail::text(name)));
}

class Scope {
 public:
  explicit Scope(std::string_view name, const ScopeOptions& options = {})
      : token_(internal::maybe_on() ? internal::begin(false, name, options) : 0) {}
  Scope(std::string_view name, std::string_view cat) : Scope(name, ScopeOptions{cat}) {}

  // These are STEPSCOPE_SCOPE's.
  Scope(detail::Site<false>& /*unused*/, std::string_view name, const ScopeOptions& options = {})
      : Scope(name, options) {}
  Scope(detail::Site<false>& /*unused*/, std::string_view name, std::string_view cat)
      : Scope(name, cat) {}
  [[gnu::always_inline]] Scope(detail::Site<true>& site, const char* name, const char* cat = "") {
    if (!internal::maybe_on()) return;
    const uint32_t id = site.id.load(std::memory_order_acquire);
    token_ = id != 0 && id != detail::Site<true>::kRefused
                 ? STEPSCOPE_DETAIL_CALL(stepscope_site_begin(id))
                 : register_and_begin(site, name, cat);
  }

  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  [[gnu::always_inline]] ~Scope() {
    if (token_ != 0) STEPSCOPE_DETAIL_CALL(stepscope_scope_end(token_));
  }

 private:
  [[gnu::cold, gnu::noinline]] static stepscope_token register_and_begin(detail::Site<true>& site,
                                                                         const char* name,
                                                                         const char* cat) {
    const stepscope_scope_info info{stepscope_str(name), stepscope_str(cat), {}, 0, 0};
    if (site.id.load(std::memory_order_relaxed) == 0) {
      const uint32_t id = STEPSCOPE_DETAIL_CALL(stepscope_site_register(&info));
      site.id.store(id != 0 ? id : detail::Site<true>::kRefused, std::memory_order_release);
    }
    return STEPSCOPE_DETAIL_CALL(stepscope_scope_begin(&info));
  }

  stepscope_token token_ = 0;
};

// A scope that also measures how long `stream` takes from its start to its end, without waiting.
class DeviceScope {
 public:
  DeviceScope(std::string_view name, Stream stream, const ScopeOptions& options = {})
      : token_(internal::maybe_on() ? internal::begin(false, name, options, &stream) : 0) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (token_ != 0) STEPSCOPE_DETAIL_CALL(stepscope_scope_end(token_));
  }

 private:
  stepscope_token token_;
};

// An interval that may overlap others and end on another thread. Destroying it ends it.
class [[nodiscard]] Span {
 public:
  Span() = default;
  explicit Span(stepscope_token token) : token_(token) {}
  Span(Span&& other) noexcept : token_(std::exchange(other.token_, 0)) {}
  Span& operator=(Span&& other) noexcept {
    if (this != &other) {
      end();
      token_ = std::exchange(other.token_, 0);
    }
    return *this;
  }
  ~Span() { end(); }

  void end() noexcept {
    if (token_ != 0) STEPSCOPE_DETAIL_CALL(stepscope_span_end(std::exchange(token_, 0)));
  }

 private:
  stepscope_token token_ = 0;
};

inline Span begin(std::string_view name, const ScopeOptions& options = {}) {
  return Span(internal::maybe_on() ? internal::begin(true, name, options) : 0);
}

inline Span begin_on_device(std::string_view name, Stream stream,
                            const ScopeOptions& options = {}) {
  return Span(internal::maybe_on() ? internal::begin(true, name, options, &stream) : 0);
}

class Step {
 public:
  explicit Step(std::string_view name = "step", int64_t number = STEPSCOPE_NEXT) noexcept
      : token_(internal::maybe_on()
                   ? STEPSCOPE_DETAIL_CALL(stepscope_step_begin(detail::text(name), number))
                   : 0) {}
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step() {
    if (token_ != 0) STEPSCOPE_DETAIL_CALL(stepscope_step_end(token_));
  }

 private:
  stepscope_token token_;
};

// Ends step `number` and begins the next. The first is timed from the start of recording.
inline void mark_step(std::string_view name = "step", int64_t number = STEPSCOPE_NEXT) noexcept {
  if (internal::maybe_on()) STEPSCOPE_DETAIL_CALL(stepscope_mark_step(detail::text(name), number));
}

// Gives `number` to the open step, or else to the next that begins.
inline void set_step(int64_t number, std::string_view name = {}) noexcept {
  STEPSCOPE_DETAIL_CALL(stepscope_set_step(detail::text(name), number));
}

inline void metric(std::string_view name, double value, std::string_view unit = {},
                   Reduce reduce = Reduce::last) noexcept {
  if (!internal::maybe_on()) return;
  STEPSCOPE_DETAIL_CALL(
      stepscope_metric(detail::text(name), value, detail::text(unit), static_cast<int>(reduce)));
}

inline void work(double amount, std::string_view unit) noexcept {
  if (internal::maybe_on()) STEPSCOPE_DETAIL_CALL(stepscope_work(amount, detail::text(unit)));
}

inline void event(std::string_view name, Args args = {}) {
  if (!internal::maybe_on()) return;
  const std::string json = detail::to_json(args);
  STEPSCOPE_DETAIL_CALL(stepscope_event(detail::text(name), detail::text(json)));
}

}  // namespace STEPSCOPE_DETAIL_BUILD
}  // namespace stepscope
