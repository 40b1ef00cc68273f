// How a loader's workers tell their parent what they do. They write no files, and never wait.
#pragma once

#include <optional>
#include <string>

#include "os/descriptor.hpp"

namespace stepscope::watch {

enum class WorkerNews : uint8_t { busy, idle, usage, census };

// Each since the worker began, but for the first.
struct WorkerUsage {
  int64_t private_bytes = 0;
  int64_t copied_bytes = 0;  // its parent's pages that it has had to copy
  int64_t kept_bytes = 0;
  int64_t cpu_ns = 0;
};

// A local datagram socket with no path. Only Linux has those.
class WorkerLink {
 public:
  // `parent` is the pid of the process that has the loader. False with errno set.
  bool listen(int64_t parent);
  bool aim_at(int64_t parent);
  void close() { socket_.close(); }
  [[nodiscard]] bool is_open() const { return socket_.status().has_value(); }

  void send(std::string_view message) const;

  struct Message {
    int64_t pid;             // as the kernel vouches
    std::string_view bytes;  // until the next call
  };
  std::optional<Message> receive();

 private:
  os::Descriptor socket_;
  std::string name_;
  std::string buffer_;
};

}  // namespace stepscope::watch
