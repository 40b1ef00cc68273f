#include <cerrno>

#include "watch/worker_link.hpp"

namespace stepscope::watch {

bool WorkerLink::aim_at(int64_t /*parent*/) {
  errno = ENOTSUP;
  return false;
}
bool WorkerLink::listen(int64_t parent) { return aim_at(parent); }
void WorkerLink::send(std::string_view /*message*/) const {}
std::optional<WorkerLink::Message> WorkerLink::receive() { return std::nullopt; }

}  // namespace stepscope::watch
