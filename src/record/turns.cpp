#include "record/turns.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "os/thread.hpp"
#include "probe/cuda.hpp"
#include "record/boundary.hpp"
#include "record/recorder.hpp"
#include "record/settings.hpp"

namespace stepscope::record {
namespace {

constexpr size_t kMostTallies = 16;

// Of several names, the one that stands highest counts, from its first step on.
int standing_of(std::string_view name) {
  static const std::string chosen = environment("STEPSCOPE_AB_STEPS");
  if (!chosen.empty()) return name == chosen ? 2 : -1;
  if (name == "train" || name == "step") return 2;
  for (const std::string_view lesser : {"eval", "val", "test", "epoch", "rollout", "warm"}) {
    if (name.starts_with(lesser)) return 0;
  }
  return 1;
}

std::string as_field(std::string_view text) {
  std::string field(text.substr(0, kMaxNameSize));
  std::ranges::replace_if(field, [](char c) { return c == '\t' || c == '\n'; }, ' ');
  return '\t' + field;
}

}  // namespace

Turns* Turns::get() {
  static Turns* const turns = environment(kTurnsVariable).empty() ? nullptr : new Turns;
  return turns;
}

bool Turns::connect() {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  environment(kTurnsVariable).copy(address.sun_path, sizeof address.sun_path - 1);
  return socket_.adopt(socket(AF_UNIX, SOCK_STREAM, 0)) &&
         fcntl(socket_.get(), F_SETFD, FD_CLOEXEC) == 0 &&
         ::connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
}

void Turns::tally(std::string_view what, double amount) {
  const std::unique_lock lock(tallies_mutex_, std::try_to_lock);
  if (lock && tallies_.size() < kMostTallies) tallies_[std::string(what)] += amount;
}

// Returns the time that it took only to learn that the binding has no device, which is not the
// program's. Nothing if there must be no wait now.
std::optional<int64_t> Turns::drain() const {
  const int64_t began = os::monotonic_ns();
  const int answer = hook != nullptr ? hook(STEPSCOPE_TURN_DRAIN) : STEPSCOPE_NOTHING_TO_DRAIN;
  if (answer == STEPSCOPE_NOT_NOW) return std::nullopt;
  const int64_t own_ns = answer == STEPSCOPE_NOTHING_TO_DRAIN ? os::monotonic_ns() - began : 0;
  probe::cuda::synchronize();
  return own_ns;
}

void Turns::after_step(std::string_view name) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  if (std::exchange(pid_, getpid()) != getpid()) {
    standing_ = -1;
    name_.clear();
    is_free_ = !connect();
  }
  if (is_free_) return;
  if (name != name_) {
    if (standing_of(name) <= standing_) return;
    standing_ = standing_of(name);
    name_ = name;
    count_ = settled_at_ = until_ = 0;
  }
  ++count_;
  // What is measured begins and ends with an idle device.
  const bool is_edge = count_ >= until_ || count_ == settled_at_;
  const std::optional<int64_t> own_ns = is_edge ? drain() : 0;
  if (!own_ns) return;
  const int64_t now = os::monotonic_ns() - (count_ >= until_ ? *own_ns : 0);
  longest_ = std::max(longest_, now - std::exchange(last_edge_, now));
  if (count_ >= until_) {
    hold(now);
  } else if (is_edge) {
    const std::scoped_lock tallies_lock(tallies_mutex_);
    settled_ = now;
    longest_ = 0;
    tallies_.clear();
  }
}

std::string Turns::report(int64_t now) {
  const os::Core core = os::current_core();
  const int64_t workers =
      std::strtoll(Recorder::get().property("loader_workers").c_str(), nullptr, 10);
  std::string line = "held" + as_field(name_);
  for (const int64_t number : {int64_t{standing_}, count_, settled_ - resumed_, now - settled_,
                               longest_, workers, core.number, core.node})
    line += as_field(std::to_string(number));
  const std::scoped_lock lock(tallies_mutex_);
  for (const auto& [what, amount] : std::exchange(tallies_, {}))
    line += as_field(what) + as_field(std::to_string(std::llround(amount * 1000)));
  return line + '\n';
}

// Nobody else would ever let this process go on, or end it.
std::string Turns::next_order() {
  std::string line;
  for (char letter = 0; letter != '\n';) {
    const ssize_t got = recv(socket_.get(), &letter, 1, 0);
    if (got == 0 || (got < 0 && errno != EINTR)) kill(getpid(), SIGKILL);
    if (got == 1) line += letter;
  }
  return line;
}

void Turns::hold(int64_t now) {
  const auto tell = [&](const std::string& line) {
    send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL);
  };
  is_free_ = !socket_.status();
  if (is_free_) return;
  const stepscope_token pause = stepscope_host_pause_begin(stepscope_str("stepscope ab"));
  tell(report(now));
  const std::string order = next_order();
  const std::string verb = order.substr(0, order.find_first_of(" \n"));
  os::Core core;
  auto* rest = const_cast<char*>(order.c_str() + verb.size());
  for (int64_t* number : {&settled_at_, &until_, &core.number, &core.node})
    *number = std::strtoll(rest, &rest, 10);
  if (verb == "run") os::move_to(core);
  stepscope_host_pause_end(pause, 1);
  is_free_ = verb != "run";
  if (verb == "quit") {
    if (hook != nullptr) hook(STEPSCOPE_TURN_QUIT);
    stepscope_stop();
    tell("done\n");
    next_order();
  }
  resumed_ = settled_ = last_edge_ = os::monotonic_ns();
  longest_ = 0;
}

}  // namespace stepscope::record

void stepscope_host_hook_turns(stepscope_turn_hook hook) noexcept {
  if (auto* turns = stepscope::record::Turns::get()) turns->hook = hook;
}

void stepscope_host_tally(stepscope_text what, double amount) noexcept {
  using namespace stepscope::record;
  if (Turns* turns = Turns::get()) guarded([&] { turns->tally(view(what), amount); });
}
