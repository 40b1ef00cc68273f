#include <mach/vm_inherit.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "os/mapping.hpp"

namespace stepscope::os {

void Mapping::keep_from_children() const { minherit(data_, size_, VM_INHERIT_NONE); }
void Mapping::prefer_huge_pages() const {}

// F_PREALLOCATE cannot fill a hole, so this writes one.
bool Mapping::reserve(int fd, size_t offset, size_t size) const {
  const std::string zeros(size, '\0');
  return pwrite(fd, zeros.data(), size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
}

// There is no tmpfs. This folder is the user's own, and on the local disk.
std::string shared_memory_directory() {
  std::array<char, PATH_MAX> path{};
  return confstr(_CS_DARWIN_USER_TEMP_DIR, path.data(), path.size()) > 0 ? path.data() : "/tmp";
}

}  // namespace stepscope::os
