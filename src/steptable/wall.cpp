#include "steptable/wall.hpp"

namespace stepscope::steptable {
namespace {

using model::Timeline;

class WallMaker {
 public:
  explicit WallMaker(const Loop& loop) : host_(loop), wall_(loop), most_unsure_(loop.size()) {
    wall_.collective_ends = wall_.backward_ends = {};
    wall_.amounts = {};
    wall_.host_spans = loop.totals();
    for (const auto member : {&Loop::lag, &Loop::waited, &Loop::starved, &Loop::unsure})
      (wall_.*member).resize(loop.size());
    for (Column& column : wall_.columns) column.hidden.edit().resize(loop.size());
  }

  void add(const DeviceTrack& track) {
    bool has_phases = false;
    track.timeline.for_each_piece(
        [&](const model::Piece&, const Timeline::Split& split) { has_phases |= split.timed; });
    track.timeline.for_each_piece([&](const model::Piece& piece, const Timeline::Split& split) {
      const auto [loop, column] = track.places[piece.place];
      if (loop == &host_) add_piece(piece.row, column, split, has_phases);
    });
    std::erase_if(wall_.profile, [&](const Sample& sample) {
      return track.timeline.is_hidden(sample.stack->time);
    });
    const model::Reading& last = track.timeline.last_reading();
    if (host_.process->ending.state == read::State::finished ||
        host_.steps.back()->start >= last.done)
      return;
    wall_.unsettled = std::max(wall_.unsettled, host_.size() - 1 - host_.row_at(last.time));
  }

  Loop finish() && {
    find_unseen_work();
    // The wait for gradients has since been taken out of the backward pass, and was hidden with it.
    for (Column& column : wall_.columns) {
      if (column.role != Role::collective || !wall_.columns[column.parent].is_backward()) continue;
      Times& waits = column.ns.edit();
      for (size_t row = 0; row < waits.size(); ++row)
        waits[row] += std::min(wall_.columns[column.parent].ns[row], 0.0F);
    }
    for (Column& column : wall_.columns) {
      for (float& time : column.ns.edit()) time = std::max(time, 0.0F);
    }
    return std::move(wall_);
  }

 private:
  // A step that waits for its own work ends with no lag, so that work looks like the host's. It is
  // taken to be as much as in other steps.
  void find_unseen_work() {
    const Times seen = wall_.device_time();
    const auto usual = static_cast<float>(median(seen));
    for (size_t row = 0; row < seen.size(); ++row) {
      const auto [unsure, index] = most_unsure_[row];
      if (seen[row] >= usual / 2 || unsure <= 0) continue;
      const float moved = std::min(usual - seen[row], unsure);
      device_column(index).ns.edit()[row] += moved;
      wall_.columns[index].ns.edit()[row] -= moved;
      wall_.unsure[row] -= moved;
      wall_.waited[row] += moved;
    }
  }

  void add_piece(size_t row, size_t index, const Timeline::Split& split, bool has_phases) {
    if (split.work > 0) device_column(index).ns.edit()[row] += static_cast<float>(split.work);
    wall_.lag[row] = static_cast<float>(split.lag);
    Column& column = wall_.columns[index];
    column.ns.edit()[row] -= static_cast<float>(split.hidden);
    column.hidden.edit()[row] += static_cast<float>(split.own);
    if (column.role == Role::idle) return;
    wall_.waited[row] += static_cast<float>(split.hidden - split.own);
    wall_.unsure[row] += static_cast<float>(split.unsure);
    if (column.role > Role::scope) return;
    most_unsure_[row] = std::max(most_unsure_[row], {static_cast<float>(split.unsure), index});
    if (split.timed) {
      column.paced += split.exposed;
    } else if (split.unsure == 0 || has_phases) {
      column.starved += split.exposed;
      wall_.starved[row] += static_cast<float>(split.exposed);
    }
  }

  Column& device_column(size_t index) {
    const Column& on_host = host_.columns[index];
    const size_t parent = on_host.is_scope() ? index : Loop::kUntracked;
    const auto [known, added] = device_columns_.try_emplace(parent, wall_.columns.size());
    if (added) {
      wall_.columns.push_back({.path = on_host.is_scope() ? on_host.path + " (device)" : "(device)",
                               .role = Role::device,
                               .ns = Cells(Times(host_.size())),
                               .parent = parent});
    }
    return wall_.columns[known->second];
  }

  const Loop& host_;
  Loop wall_;
  std::vector<std::pair<float, size_t>> most_unsure_;  // of each row, with its column
  std::map<size_t, size_t> device_columns_;
};

}  // namespace

std::optional<Loop> by_wall_time(const Loop& loop, std::span<const DeviceTrack> tracks) {
  std::optional<WallMaker> maker;
  for (const DeviceTrack& track : tracks) {
    if (std::ranges::count(track.places, &loop, &DeviceTrack::Place::loop) > 0)
      (maker ? *maker : maker.emplace(loop)).add(track);
  }
  return maker ? std::optional(std::move(*maker).finish()) : std::nullopt;
}

}  // namespace stepscope::steptable
