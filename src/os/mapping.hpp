#pragma once

#include <sys/mman.h>

#include <string>
#include <string_view>
#include <utility>

namespace stepscope::os {

// Owns a range of mapped memory. Empty, with errno set, if mapping failed.
class Mapping {
 public:
  Mapping() = default;
  Mapping(size_t size, int protection, int flags, int fd = -1) {
    void* address = mmap(nullptr, size, protection, flags, fd, 0);
    if (address == MAP_FAILED) return;
    data_ = static_cast<char*>(address);
    size_ = size;
  }
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping() {
    if (data_ != nullptr) munmap(data_, size_);
  }

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] std::string_view view() const { return {data_, size_}; }
  explicit operator bool() const { return data_ != nullptr; }

  void keep_from_children() const;
  void prefer_huge_pages() const;

  // Has the mapped file promise room for a range that is still unused. False, with errno set, if
  // not.
  [[nodiscard]] bool reserve(int fd, size_t offset, size_t size) const;

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
};

// Where mapped files cost the least.
std::string shared_memory_directory();

}  // namespace stepscope::os
