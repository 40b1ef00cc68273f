#include "record/settings.hpp"

#include <strings.h>

#include <cerrno>
#include <charconv>
#include <cstdlib>

#include "journal/recovery.hpp"
#include "record/problem.hpp"

namespace stepscope::record {
namespace {

// Workers are many and short-lived, and would flood a shared file system with small writes.
constexpr int64_t kWorkerIntervalMs = 2000;

int64_t whole_number(const char* name, int64_t fallback, int64_t highest, int64_t lowest = 1) {
  const std::string text = environment(name);
  if (text.empty()) return fallback;
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ptr != end || parsed.ec != std::errc() || value < lowest || value > highest) {
    throw StartError(EINVAL, std::string(name) + " must be a whole number from " +
                                 std::to_string(lowest) + " to " + std::to_string(highest) +
                                 ", not '" + text + "'");
  }
  return value;
}

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Settings Settings::from_environment(bool worker) {
  Settings settings{.journal_directory = journal::directory()};
  settings.interval_ms = whole_number("STEPSCOPE_INTERVAL_MS",
                                      worker ? kWorkerIntervalMs : settings.interval_ms, 3'600'000);
  settings.sample_ms = whole_number("STEPSCOPE_SAMPLE_MS", settings.sample_ms, 3'600'000, 0);
  whole_number("STEPSCOPE_NVTX", 0, 1, 0);  // which is also read while off, and silently then
  const auto megabytes = static_cast<int64_t>(settings.buffer_bytes >> 20);
  settings.buffer_bytes = static_cast<size_t>(whole_number("STEPSCOPE_BUFFER_MB", megabytes, 1024))
                          << 20;
  settings.scopes_every = whole_number("STEPSCOPE_SCOPES_EVERY", 1, 1'000'000'000);
  settings.scopes_mb = whole_number("STEPSCOPE_SCOPES_MB", 0, 1'000'000'000);
  const std::string clock = environment("STEPSCOPE_CLOCK");
  settings.allow_cpu_counter = strcasecmp(clock.c_str(), "monotonic") != 0;
  if (settings.allow_cpu_counter && !clock.empty() && strcasecmp(clock.c_str(), "auto") != 0) {
    throw StartError(EINVAL, "STEPSCOPE_CLOCK must be auto or monotonic, not '" + clock + "'");
  }
  return settings;
}

}  // namespace stepscope::record
