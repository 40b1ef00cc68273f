#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/read_error.hpp"
#include "format/stored_chunk.hpp"
#include "os/mapping.hpp"

namespace stepscope::read {

using ChunkRef = format::StoredChunk;

// A file from an offset on, mapped if that is much. Holds no descriptor.
class FileBytes {
 public:
  // Throws ReadError.
  FileBytes(const std::filesystem::path& path, size_t offset);
  explicit FileBytes(std::string_view bytes) : copy_(bytes.begin(), bytes.end()) {}

  [[nodiscard]] std::string_view view() const {
    return mapping_ ? mapping_.view().substr(offset_)
                    : std::string_view(copy_.data(), copy_.size());
  }

  // Lets go of the memory that holds these bytes, if they are in the mapping.
  void release_pages(std::string_view bytes) const;
  // The same, but only once later bytes have been read, as neighbours share their pages.
  void release_later(std::string_view bytes) const;

 private:
  struct RecentBlocks {
    std::array<std::atomic<size_t>, 4> blocks{};  // from 1
    std::atomic<size_t> count = 0;
  };

  [[nodiscard]] size_t offset_of(std::string_view bytes) const;

  os::Mapping mapping_;
  std::unique_ptr<RecentBlocks> recent_;
  size_t offset_ = 0;
  std::vector<char> copy_;
};

// The bytes of a capture or a tail, and where its chunks are.
class CaptureBytes {
 public:
  // Both throw ReadError if it is not in the capture format.
  explicit CaptureBytes(const std::filesystem::path& path);
  explicit CaptureBytes(std::string_view bytes);

  // What a capture has gained after `offset`, which may be nothing. Throws ReadError.
  CaptureBytes(const std::filesystem::path& path, size_t offset);

  void release_pages(std::string_view bytes) const { file_.release_later(bytes); }
  void release_pages() const { file_.release_pages(file_.view()); }

  std::optional<format::CaptureId> id;  // absent if the file header is damaged
  std::vector<ChunkRef> chunks;         // their payloads are not yet checked
  size_t skipped = 0;                   // bytes between chunks
  size_t cut_off = 0;                   // bytes after the last
  size_t end = 0;                       // of the last in the file, or its start if it is open
  bool ends_open = false;               // the last may yet get sequels

 private:
  void scan(std::string_view bytes);
  void scan_chunks(std::string_view bytes);
  void find_end(size_t offset);

  FileBytes file_;
};

}  // namespace stepscope::read
