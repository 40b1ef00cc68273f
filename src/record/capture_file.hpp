#pragma once

#include <filesystem>
#include <string>

#include "format/framing.hpp"
#include "os/descriptor.hpp"

namespace stepscope::record {

// The capture on disk. It is created by the first write, and only ever appended to.
class CaptureFile {
 public:
  CaptureFile(std::filesystem::path path, const format::CaptureId& id);

  // Removes what it wrote from the front of `data`, so a retry goes on from there. Returns 0 or
  // an errno: ENOENT once the file has been deleted.
  int append(std::string_view& data);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] size_t size() const { return size_; }
  void close() { file_.close(); }

 private:
  int open();
  int write(std::string_view& data);

  std::filesystem::path path_;
  std::string header_;
  os::Descriptor file_;
  bool created_ = false;
  size_t size_ = 0;
};

}  // namespace stepscope::record
