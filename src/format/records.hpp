// The records of a chunk, under the names that docs/format.md gives them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/record_types.hpp"

namespace stepscope::format {

inline constexpr int64_t kUnknown = -1;

struct Status {
  int64_t now = 0;
  int64_t wall = 0;
  int64_t monotonic = 0;
  uint64_t dropped = 0;
  uint64_t shortened = 0;
};

using Properties = std::map<std::string, std::string, std::less<>>;

enum class EndState : uint8_t { finished = 1, exception, killed };

struct Ending {
  EndState state = EndState::finished;
  std::optional<int64_t> signal;
  std::optional<int64_t> exit_code;
  std::string message;
};

enum class TrackKind : uint8_t { thread, task };

struct Track {
  uint64_t id = 0;
  TrackKind kind = TrackKind::thread;
  uint64_t thread = 0;
  uint64_t inherits = 0;
  uint64_t tid = 0;
  std::string_view name;
  bool has_steps = false;
};

struct Site {
  std::string_view name;
  std::string_view cat;
  std::string_view args;
  double flops = 0;
  double bytes = 0;
};

struct Step {
  uint32_t track = 0;
  uint32_t name = 0;
  bool unfinished = false;
  bool marked = false;
  int64_t number = 0;
  int64_t start = 0;
  int64_t duration = 0;
  int64_t gap = kUnknown;
  bool thinned = false;  // its scopes were not recorded
};

struct OpenScope {
  uint32_t site = 0;
  uint64_t id = 0;
  int64_t start = 0;
  int64_t child_ns = 0;
};

struct Span {
  uint32_t track = 0;
  OpenScope scope;
  bool unclosed = false;
  bool detached = false;
  uint64_t parent_id = 0;
  uint32_t depth = 0;
  int64_t duration = 0;
};

enum class SeriesKind : uint8_t { metric, summed_metric, work, level, change, unknown };

struct Series {
  std::string_view name;
  std::string_view unit;
  SeriesKind kind = SeriesKind::metric;

  [[nodiscard]] bool is_counter() const {
    return kind == SeriesKind::level || kind == SeriesKind::change;
  }
  [[nodiscard]] bool adds_up() const {
    return kind != SeriesKind::metric && kind != SeriesKind::level;
  }
  auto operator<=>(const Series&) const = default;
};

struct Value {
  uint32_t track = 0;
  uint32_t series = 0;
  int64_t time = 0;
  double value = 0;
};

struct Event {
  uint32_t track = 0;
  int64_t time = 0;
  std::string_view name;
  std::string_view args;
};

// What is measured of a scope beyond its host time comes later, under this number.
struct Ticket {
  static constexpr unsigned kOnDevice = 1;  // an interval is to follow
  static constexpr unsigned kSynced = 2;

  uint64_t number = 0;  // 0 if nothing follows
  unsigned flags = 0;
};

struct DeviceInterval {
  uint64_t ticket = 0;
  uint32_t device = 0;
  uint64_t stream = 0;
  int64_t start = 0;
  int64_t duration = 0;
  int64_t uncertainty = 0;  // of the start
};

// How long after `time` a device had done all that a track had given it by then.
struct Lag {
  static constexpr unsigned kLaunched = 1;  // its work since the lag before was queued at `time`
  static constexpr unsigned kAtMost = 2;    // it was found done, and may have been for a while

  uint64_t track = 0;  // an id
  uint64_t stream = 0;
  int64_t time = 0;
  int64_t ns = 0;
  unsigned flags = 0;
};

inline constexpr std::string_view kHostMemory = "host";

struct MemoryUse {
  uint64_t ticket = 0;
  std::string_view source;
  int64_t delta = 0;
  int64_t peak = 0;
  bool exact = false;  // else the peak is a lower bound
};

struct Frame {
  enum class Owner : uint8_t { user, package, platform };

  std::string_view file;
  std::string_view function;
  uint32_t line = 0;
  Owner owner = Owner::user;
  // The lines of the loop that it is in; 0 if they are not known.
  uint32_t loop_first = 0;
  uint32_t loop_last = 0;
  // The program's call of a library that runs the whole loop, or a frame around that.
  bool encloses_loop = false;

  auto operator<=>(const Frame&) const = default;
};

enum class StackKind : uint8_t {
  sample,
  dump,
  call,
  loop,
  absence,
  profile,
  worker_profile,
  late_worker_profile,
  worker_dump,
  unknown
};

// An absence counts from when the watchdog was due, so it may have begun up to this much earlier.
inline constexpr int64_t kWatchdogTick = 13'000'000;

struct Stack {
  StackKind kind = StackKind::sample;
  uint64_t track = 0;  // an id; 0 for a thread that makes no steps
  std::string_view thread;
  int64_t time = 0;
  // The time up to `time` that it stands for. Of a profile's, the sum of samples around `time`.
  int64_t duration = 0;
  std::vector<Frame> frames;  // innermost first
};

// Names that both the recorder and the reader give a meaning.
inline constexpr std::string_view kAsyncDeviceProperty = "async_device";
inline constexpr std::string_view kJaxPlatformProperty = "jax_platform";
inline constexpr std::string_view kMainThread = "MainThread";
inline constexpr std::string_view kAskedPathProperty = "asked_path";
inline constexpr std::string_view kWrongGpuProperty = "wrong_gpu_until";
// Of NVML's mask: the power cap; and hardware slowdown, the two thermal limits and the power brake.
// The other reasons, such as being idle, hold nothing back.
inline constexpr uint64_t kPowerCap = 0x4;
inline constexpr uint64_t kSlowdowns = 0x8 | 0x20 | 0x40 | 0x80;
// Idle scopes, around time that stepscope itself takes of the loop.
inline constexpr std::string_view kOwnScope = "stepscope";
inline constexpr std::string_view kCensusScope = "stepscope census";
constexpr bool is_own_scope(std::string_view name) {
  return name == kOwnScope || name == kCensusScope;
}
inline constexpr std::string_view kOwnPause = "own_pause_ns";
inline constexpr Series kExplicitCollections{"explicit_gc_ns", "ns", SeriesKind::change};
inline constexpr Series kLostReadings{.name = "device_readings_lost", .kind = SeriesKind::change};

}  // namespace stepscope::format
