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

  static std::string name_of(const format::Track& track) {
    const std::string name(track.name);
    return track.kind == format::TrackKind::thread ? name
                                                   : name + " task " + std::to_string(track.id);
  }

  uint32_t of_track(const format::Track& track) {
    uint32_t& lane = tracks_[track.id];
    if (lane != 0) return lane;
    return lane = add(name_of(track), track.kind == format::TrackKind::thread);
  }

  // Intervals nest on a stream only as far as they come from one thread or task.
  struct StreamLane {
    uint32_t lane = 0;
    int64_t reached = 0;

    // Each start is put on the host's clock by itself, so neighbours may cross by a little.
    int64_t in_order(int64_t time) { return reached = std::max(reached, time); }
  };

  static std::string name_of(const format::DeviceInterval& interval) {
    return "GPU " + std::to_string(interval.device) + " stream " + std::to_string(interval.stream);
  }

  StreamLane& of_stream(const format::DeviceInterval& interval, const format::Track& track) {
    StreamLane& stream = streams_[{interval.device, interval.stream, track.id}];
    if (stream.lane == 0) stream.lane = add(name_of(interval) + " (" + name_of(track) + ")", false);
    return stream;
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
  std::map<std::tuple<uint32_t, uint64_t, uint64_t>, StreamLane> streams_;
  std::map<std::string, std::priority_queue<BusyUntil, std::vector<BusyUntil>, std::greater<>>>
      groups_;
};

}  // namespace stepscope::exporting
