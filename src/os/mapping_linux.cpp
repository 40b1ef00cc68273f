#include <fcntl.h>

#include <cerrno>

#include "os/mapping.hpp"

namespace stepscope::os {

void Mapping::keep_from_children() const { madvise(data_, size_, MADV_DONTFORK); }
void Mapping::prefer_huge_pages() const { madvise(data_, size_, MADV_HUGEPAGE); }

bool Mapping::reserve(int fd, size_t offset, size_t size) const {
  while (fallocate(fd, 0, static_cast<off_t>(offset), static_cast<off_t>(size)) != 0) {
    if (errno != EINTR) return false;
  }
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack
  madvise(data_ + offset, size, kPopulateWrite);
  return true;
}

std::string shared_memory_directory() { return "/dev/shm"; }

}  // namespace stepscope::os
