#pragma once

#include <sys/stat.h>

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope::os {

// A file descriptor in someone else's process. Daemons close descriptors wholesale and the number
// is then reused, so this one remembers its file and never closes another.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  // False, with errno set, on failure.
  bool open(const char* path, int flags, mode_t mode = 0);
  bool adopt(int fd);  // which may be a failure's -1
  void close();
  void swap(Descriptor& other) noexcept;

  // Nothing if it is closed, or no longer the file that was opened.
  [[nodiscard]] std::optional<struct stat> status() const;
  [[nodiscard]] int get() const { return fd_.load(std::memory_order_acquire); }
  explicit operator bool() const { return get() >= 0; }

 private:
  std::atomic<int> fd_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

// Removes what it wrote from the front of `data`. Returns 0 or an errno.
int write_all(int fd, std::string_view& data);

// Whether it is on a file system, such as NFS, that hides a deleted file for as long as it is open.
// Its folder cannot be removed meanwhile.
bool pins_its_folder(int fd);

// Whether a file may be this long. Going past RLIMIT_FSIZE raises SIGXFSZ, which kills.
bool within_file_size_limit(size_t size);

// Empty if the file cannot be read.
std::string read_text(const char* path);

std::string describe_error(int error);

}  // namespace stepscope::os
