#include "read/attempts.hpp"

#include <map>
#include <set>

namespace stepscope::read {
namespace {

// What the ranks of one launch agree on.
using Launch = std::array<std::string_view, 5>;

Launch launch_of(const Process& process) {
  return {process.text("launcher"), process.text("job"), process.text("restart"),
          process.text("world_size"), process.text("launcher.MASTER_PORT")};
}

struct Group {
  Attempt attempt;
  std::optional<Launch> launch;
  std::set<int64_t> ranks;
  int64_t alive_until = 0;
};

class Grouping {
 public:
  void add(Process& process) {
    const size_t index = find(process).value_or(groups_.size());
    if (index == groups_.size()) {
      groups_.push_back({.attempt = {.number = static_cast<int64_t>(index) + 1,
                                     .id = std::string(process.text("attempt")),
                                     .start = process.start}});
    }
    Group& group = groups_[index];
    process.attempt = group.attempt.number;
    group.attempt.processes.push_back(&process);
    group.attempt.last_seen = std::max(group.attempt.last_seen, process.ending.last_seen);
    const bool running = process.ending.state == State::running;
    group.alive_until =
        running ? format::kHighest : std::max(group.alive_until, process.ending.last_seen);
    if (!process.worker && process.number("rank")) {
      group.launch = launch_of(process);
      group.ranks.insert(process.rank);
    }
    by_id_.try_emplace({process.text("attempt"), process.text("restart")}, index);
    for (const std::string_view id : {process.text("process"), process.text("parent")}) {
      if (!id.empty()) by_process_.try_emplace(id, index);
    }
  }

  std::vector<Attempt> take() {
    std::vector<Attempt> attempts;
    for (Group& group : groups_) attempts.push_back(std::move(group.attempt));
    return attempts;
  }

 private:
  template <class Map>
  static std::optional<size_t> look_up(const Map& map, const typename Map::key_type& key) {
    const auto found = map.find(key);
    return found == map.end() ? std::nullopt : std::optional(found->second);
  }

  [[nodiscard]] std::optional<size_t> find(const Process& process) const {
    if (!process.text("attempt").empty()) {
      return look_up(by_id_, {process.text("attempt"), process.text("restart")});
    }
    if (const auto earlier = look_up(by_process_, process.text("process"))) return earlier;
    const auto parent = look_up(by_process_, process.text("parent"));
    if (process.worker || !process.number("rank")) return parent;
    if (parent && !groups_[*parent].launch) return parent;  // the first rank that it spawned

    for (size_t index = groups_.size(); index-- > 0;) {
      const Group& group = groups_[index];
      if (!group.attempt.id.empty() || group.launch != launch_of(process)) continue;
      const int64_t born = process.number("born_ns").value_or(process.start);
      const bool together =
          !process.text("job").empty() || parent == index || born <= group.alive_until;
      return together && !group.ranks.contains(process.rank) ? std::optional(index) : std::nullopt;
    }
    return std::nullopt;
  }

  std::vector<Group> groups_;
  std::map<std::pair<std::string_view, std::string_view>, size_t> by_id_;
  std::map<std::string_view, size_t> by_process_;
};

}  // namespace

std::vector<Attempt> group_into_attempts(std::span<const std::unique_ptr<Process>> processes) {
  Grouping grouping;
  for (const auto& process : processes) grouping.add(*process);
  return grouping.take();
}

}  // namespace stepscope::read
