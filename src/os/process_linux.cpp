#include <fcntl.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <utility>

#include "os/descriptor.hpp"
#include "os/process.hpp"

namespace stepscope::os {

std::string boot_id() {
  const std::string text = read_text("/proc/sys/kernel/random/boot_id");
  return text.substr(0, text.find('\n'));
}

std::string pid_namespace() {
  struct stat info{};
  return stat("/proc/self/ns/pid", &info) == 0 ? std::to_string(info.st_ino) : "";
}

std::string process_started(int64_t pid) {
  const std::string stat = read_text(("/proc/" + std::to_string(pid) + "/stat").c_str());
  // Field 2, the program's name, may hold spaces and brackets.
  size_t at = stat.rfind(") ");
  if (at == std::string::npos || stat[at + 2] == 'Z') return "";
  constexpr int kStartTimeField = 22;
  for (int field = 2; field < kStartTimeField && at != std::string::npos; ++field) {
    at = stat.find(' ', at + 1);
  }
  return at == std::string::npos ? "" : stat.substr(at + 1, stat.find(' ', at + 1) - at - 1);
}

int64_t process_age_ns() {
  const std::string started = process_started(getpid());
  if (started.empty()) return 0;
  const int64_t tick = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::max<int64_t>(
      now.tv_sec * 1'000'000'000LL + now.tv_nsec - (std::stoll(started) + 1) * tick, 0);
}

std::string command_line() { return read_text("/proc/self/cmdline"); }

bool fill_randomly(void* bytes, size_t size) {
  return getrandom(bytes, size, GRND_NONBLOCK) == static_cast<ssize_t>(size);
}

bool copy_safely(void* to, uintptr_t from, size_t size) {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(from), size};  // NOLINT(performance-no-int-to-ptr)
  const ssize_t copied = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
  if (copied >= 0 || (errno != EPERM && errno != ENOSYS)) return std::cmp_equal(copied, size);
  Descriptor memory;  // older container runtimes refuse that call
  return memory.open("/proc/self/mem", O_RDONLY) &&
         std::cmp_equal(pread(memory.get(), to, size, static_cast<off_t>(from)), size);
}

}  // namespace stepscope::os
