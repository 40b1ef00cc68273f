#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace stepscope::record {

struct Settings {
  int64_t interval_ms = 1000;
  int64_t sample_ms = 1000;  // 0 for no sampler
  size_t buffer_bytes = size_t{8} << 20;
  int64_t scopes_every = 1;
  int64_t scopes_mb = 0;  // 0 for no cap
  bool allow_cpu_counter = true;
  std::filesystem::path journal_directory;  // empty for plain memory

  // Throws StartError, naming the variable that is wrong.
  static Settings from_environment(bool worker);
};

// Empty if it is not set.
std::string environment(const char* name);

}  // namespace stepscope::record
