#pragma once

#include "format/vor.hpp"
#include "os/descriptor.hpp"
#include "read/capture_bytes.hpp"

namespace stepscope::read {

// Reads a .vor file from front to back, also while it grows. Throws ReadError.
class VorFollower {
 public:
  explicit VorFollower(const char* path);

  // Nothing if the file holds no further whole frame as yet. It lasts until the next call.
  std::optional<format::vor::Frame> next();

  [[nodiscard]] const format::vor::Decoder& decoder() const { return decoder_; }

 private:
  bool read_more();
  [[noreturn]] void fail(const std::string& reason) const;

  std::string path_;
  os::Descriptor file_;
  std::string buffer_;
  std::string_view unread_;
  format::vor::Decoder decoder_;
  size_t frames_ = 0;
};

}  // namespace stepscope::read
