#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "format/crc32c.hpp"
#include "watch/worker_link.hpp"

namespace stepscope::watch {
namespace {

constexpr size_t kLongestMessage = 32 << 10;

// The lineage has a random part, and is the same in a process and its workers.
std::string name_of(int64_t parent) {
  const char* lineage = std::getenv("STEPSCOPE_PARENT");
  return "stepscope-" + std::to_string(parent) + "-" +
         std::to_string(format::crc32c(lineage != nullptr ? lineage : ""));
}

struct Address {
  explicit Address(const std::string& name) { name.copy(&local.sun_path[1], name.size()); }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&local); }
  sockaddr_un local{.sun_family = AF_UNIX};
};

}  // namespace

bool WorkerLink::aim_at(int64_t parent) {
  name_ = name_of(parent);
  return socket_.adopt(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

bool WorkerLink::listen(int64_t parent) {
  constexpr int kOn = 1;
  buffer_.resize(kLongestMessage);
  return aim_at(parent) &&
         setsockopt(socket_.get(), SOL_SOCKET, SO_PASSCRED, &kOn, sizeof kOn) == 0 &&
         bind(socket_.get(), Address(name_).get(), sizeof(sockaddr_un)) == 0;
}

void WorkerLink::send(std::string_view message) const {
  if (message.size() > kLongestMessage || !is_open()) return;
  sendto(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL, Address(name_).get(),
         sizeof(sockaddr_un));
}

std::optional<WorkerLink::Message> WorkerLink::receive() {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
  iovec into{buffer_.data(), buffer_.size()};
  msghdr header{.msg_iov = &into,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  const ssize_t size = recvmsg(socket_.get(), &header, 0);
  const cmsghdr* note = size >= 0 ? CMSG_FIRSTHDR(&header) : nullptr;
  if (note == nullptr || note->cmsg_type != SCM_CREDENTIALS) return std::nullopt;
  ucred sender{};
  std::memcpy(&sender, CMSG_DATA(note), sizeof sender);
  return Message{sender.pid, {buffer_.data(), static_cast<size_t>(size)}};
}

}  // namespace stepscope::watch
