#pragma once

#include <map>
#include <queue>

#include "export/trace.hpp"
#include "format/records.hpp"

namespace stepscope::exporting {

// One process's lanes, each added when it is first needed.
class Lanes {
 public:
  Lanes(TraceSink& sink, uint32_t& count) : sink_(sink), count_(count) {}

  uint32_t of_track(const format::Track& track) {
    uint32_t& lane = tracks_[track.id];
    if (lane != 0) return lane;
    const bool thread = track.kind == format::TrackKind::thread;
    const std::string name(track.name);
    return lane = add(thread ? name : name + " task " + std::to_string(track.id), thread);
  }

  // A lane of that name which is free at `start`; intervals that overlap get one each.
  uint32_t side_by_side(const std::string& name, int64_t start, int64_t end) {
    auto& busy = groups_[name];
    uint32_t lane = 0;
    if (!busy.empty() && busy.top().first <= start) {
      lane = busy.top().second;
      busy.pop();
    } else {
      lane = add(busy.empty() ? name : name + " " + std::to_string(busy.size() + 1), false);
    }
    busy.emplace(end, lane);
    return lane;
  }

 private:
  using BusyUntil = std::pair<int64_t, uint32_t>;

  uint32_t add(std::string_view name, bool is_thread) {
    sink_.add_lane(++count_, name, is_thread);
    return count_;
  }

  TraceSink& sink_;
  uint32_t& count_;
  std::map<uint64_t, uint32_t> tracks_;
  std::map<std::string, std::priority_queue<BusyUntil, std::vector<BusyUntil>, std::greater<>>>
      groups_;
};

}  // namespace stepscope::exporting
