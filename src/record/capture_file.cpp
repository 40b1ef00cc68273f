#include "record/capture_file.hpp"

#include <fcntl.h>

#include <cerrno>

namespace stepscope::record {

CaptureFile::CaptureFile(std::filesystem::path path, const format::CaptureId& id)
    : path_(std::move(path)), header_(format::encode_file_header(id)) {}

int CaptureFile::open() {
  if (!created_) {
    std::error_code error;
    std::filesystem::create_directories(path_.parent_path(), error);
    if (error) return error.value();
  }
  const int flags = O_WRONLY | O_APPEND | (created_ ? 0 : O_CREAT | O_EXCL);
  if (!file_.open(path_.c_str(), flags, 0666)) return errno;
  created_ = true;
  return 0;
}

int CaptureFile::write(std::string_view& data) {
  const size_t before = data.size();
  if (!os::within_file_size_limit(size_ + before)) return EFBIG;
  const int error = os::write_all(file_.get(), data);
  size_ += before - data.size();
  return error;
}

int CaptureFile::append(std::string_view& data) {
  if (const auto status = file_.status(); !status) {
    if (const int error = open(); error != 0) return error;
  } else if (std::error_code ignored;
             status->st_nlink == 0 && !std::filesystem::exists(path_, ignored)) {
    return ENOENT;
  }
  if (size_ < header_.size()) {
    std::string_view rest = std::string_view(header_).substr(size_);
    if (const int error = write(rest); error != 0) return error;
  }
  return write(data);
}

}  // namespace stepscope::record
