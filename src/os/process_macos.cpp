#include <crt_externs.h>
#include <libproc.h>
#include <mach/mach.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <span>

#include "os/process.hpp"

namespace stepscope::os {
namespace {

// The call fails for a zombie.
std::optional<int64_t> start_time(int64_t pid) {
  proc_bsdinfo info{};
  if (proc_pidinfo(static_cast<int>(pid), PROC_PIDTBSDINFO, 0, &info, sizeof info) != sizeof info) {
    return std::nullopt;
  }
  return static_cast<int64_t>(info.pbi_start_tvsec * 1'000'000'000 + info.pbi_start_tvusec * 1000);
}

}  // namespace

std::string boot_id() {
  std::array<char, 64> id{};
  size_t size = id.size() - 1;
  return sysctlbyname("kern.bootsessionuuid", id.data(), &size, nullptr, 0) == 0 ? id.data() : "";
}

std::string pid_namespace() { return ""; }

std::string command_line() {
  std::string command;
  for (const char* argument : std::span(*_NSGetArgv(), static_cast<size_t>(*_NSGetArgc()))) {
    if (argument != nullptr) command.append(argument).push_back('\0');
  }
  return command;
}

std::string process_started(int64_t pid) {
  const auto started = start_time(pid);
  return started ? std::to_string(*started) : "";
}

int64_t process_age_ns() {
  const auto started = start_time(getpid());
  return started ? std::max<int64_t>(wall_ns() - *started, 0) : 0;
}

bool fill_randomly(void* bytes, size_t size) {
  arc4random_buf(bytes, size);
  return true;
}

bool copy_safely(void* to, uintptr_t from, size_t size) {
  vm_size_t copied = 0;
  return vm_read_overwrite(mach_task_self(), from, size, reinterpret_cast<vm_address_t>(to),
                           &copied) == KERN_SUCCESS &&
         copied == size;
}

}  // namespace stepscope::os
