#include "os/descriptor.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/vfs.h>
#else
#include <sys/mount.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace stepscope::os {

bool Descriptor::open(const char* path, int flags, mode_t mode) {
  close();
  return adopt(::open(path, flags | O_CLOEXEC, mode));
}

bool Descriptor::adopt(int fd) {
  if (fd >= 0 && fd <= STDERR_FILENO) {
    // A standard stream is closed, and what the program prints must not land in our file.
    const int low = fd;
    fd = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(low);
  }
  if (fd < 0) return false;
  struct stat info{};
  fstat(fd, &info);
  device_ = info.st_dev;
  inode_ = info.st_ino;
  fd_.store(fd, std::memory_order_release);
  return true;
}

void Descriptor::close() {
  errno = 0;
  // A descriptor whose server has forgotten the file cannot say which file that was.
  const bool ours = status().has_value() || errno == ESTALE || errno == ENOTCONN;
  const int fd = fd_.exchange(-1);
  if (ours) ::close(fd);
}

void Descriptor::swap(Descriptor& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(inode_, other.inode_);
  other.fd_ = fd_.exchange(other.get());
}

std::optional<struct stat> Descriptor::status() const {
  struct stat info{};
  const int fd = get();
  if (fd < 0 || fstat(fd, &info) != 0 || info.st_dev != device_ || info.st_ino != inode_) {
    return std::nullopt;
  }
  return info;
}

int write_all(int fd, std::string_view& data) {
  while (!data.empty()) {
    const ssize_t written = write(fd, data.data(), data.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) data.remove_prefix(static_cast<size_t>(written));
  }
  return 0;
}

bool pins_its_folder(int fd) {
  struct statfs system{};
  if (fstatfs(fd, &system) != 0) return false;
#ifdef __linux__
  constexpr std::array<uint32_t, 4> kNfsFuseCifsSmb2{0x6969, 0x65735546, 0xff534d42, 0xfe534d42};
  return std::ranges::count(kNfsFuseCifsSmb2, static_cast<uint32_t>(system.f_type)) > 0;
#else
  return (system.f_flags & MNT_LOCAL) == 0;
#endif
}

bool within_file_size_limit(size_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

std::string read_text(const char* path) {
  std::string text;
  Descriptor file;
  if (!file.open(path, O_RDONLY)) return text;
  std::array<char, 4096> buffer{};
  for (ssize_t got = 0; (got = read(file.get(), buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), static_cast<size_t>(got));
  }
  return text;
}

std::string describe_error(int error) { return std::generic_category().message(error); }

}  // namespace stepscope::os
