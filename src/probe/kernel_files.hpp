#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "os/descriptor.hpp"

namespace stepscope::probe {

// Reads files under /proc and /sys, and keeps them open, as opening costs more than reading.
class KernelFiles {
 public:
  // `root` comes before every path.
  explicit KernelFiles(std::string root = "") : root_(std::move(root)) {}

  // Empty if it cannot be read; problem() then says why. The text lasts until the next call.
  std::string_view read(std::string_view path);
  std::string_view read_once(std::string_view path);
  void close(std::string_view path);
  [[nodiscard]] const std::string& problem() const { return problem_; }

  // Safe in a forked child, whatever another thread was doing.
  void close_all();

  // By all probes in the process, which is not the program's I/O.
  static inline std::atomic<int64_t> bytes_read = 0;
  static inline std::atomic<int64_t> bytes_written = 0;

 private:
  struct Slot {
    std::string path;
    os::Descriptor file;
    int64_t trusted_until = 0;
  };

  std::string_view read(os::Descriptor& file, std::string_view path);

  std::string root_;
  std::array<Slot, 16> slots_;
  size_t next_slot_ = 0;
  std::vector<char> buffer_;
  std::string problem_;
};

// The number that follows `label` and any blanks.
std::optional<int64_t> number_after(std::string_view text, std::string_view label = "");

// Without the empty parts.
std::vector<std::string_view> split(std::string_view text, char separator);

}  // namespace stepscope::probe
