// Preloaded, it makes the folder DOUBLE_FOLDER a poor network file system. Nothing in it can be
// mapped, and writes and look-ups hang for as long as a file exists at DOUBLE_OUTAGE.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

std::atomic<int> hanging = 0;

bool is_inside(const char* path) {
  const char* folder = std::getenv("DOUBLE_FOLDER");
  return folder != nullptr && std::string_view(path).starts_with(folder);
}

bool is_inside(int fd) {
  std::array<char, 32> link{};
  std::array<char, PATH_MAX> path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", fd);
  return fd >= 0 && readlink(link.data(), path.data(), path.size() - 1) > 0 &&
         is_inside(path.data());
}

void sit_out_the_outage() {
  const char* outage = std::getenv("DOUBLE_OUTAGE");
  if (outage == nullptr || access(outage, F_OK) != 0) return;
  ++hanging;
  while (access(outage, F_OK) == 0) usleep(5000);
  --hanging;
}

}  // namespace

extern "C" int double_hanging_calls() { return hanging; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
extern "C" ssize_t write(int fd, const void* bytes, size_t size) {
  if (is_inside(fd)) sit_out_the_outage();
  return syscall(SYS_write, fd, bytes, size);
}

extern "C" int stat(const char* path, struct stat* status) noexcept {
  if (is_inside(path)) sit_out_the_outage();
  return fstatat(AT_FDCWD, path, status, 0);
}

extern "C" void* mmap(void* at, size_t size, int access, int flags, int fd, off_t offset) noexcept {
  if (is_inside(fd)) {
    errno = ENODEV;
    return MAP_FAILED;
  }
  return reinterpret_cast<void*>(syscall(SYS_mmap, at, size, access, flags, fd, offset));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
