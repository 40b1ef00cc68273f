#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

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

}  // namespace stepscope::os
