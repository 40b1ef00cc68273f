#include "read/losses.hpp"

#include <utility>

namespace stepscope::read {
namespace {

using format::Chunk;
using format::Range;
using format::RecordType;

// A writer that is behind stops short of the time in its status, so this goes by the rows.
void read_beginning(const Chunk& before, Loss& loss) {
  int64_t latest = std::min(before.base, before.status.now);
  before.for_each_step(RecordType::steps, [&](const format::Step& step) {
    latest = std::max(latest, step.start + step.duration);
  });
  before.for_each_value([&](const format::Value& value) {
    if (!before.series[value.series].is_counter()) latest = std::max(latest, value.time);
  });
  loss.times.low = latest + 1;
  loss.open_steps.clear();
  before.for_each_step(RecordType::open_steps, [&](const format::Step& step) {
    loss.open_steps.push_back({before.tracks[step.track].id, step.start});
  });
}

// The writer reads on a little past the time that is the next chunk's base. If the first step here
// follows one that ended after that, it may have begun in the lost chunk too.
void read_end(const Chunk& after, Loss& loss) {
  loss.times.high = std::max(loss.times.high, after.base - 1);
  bool is_first = true;
  after.for_each_step(RecordType::steps, [&](const format::Step& step) {
    if (std::exchange(is_first, false) && step.gap != format::kUnknown &&
        step.start - step.gap > after.base) {
      loss.times.high = std::max(loss.times.high, step.start);
    }
  });
}

std::vector<Range> joined(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::low);
  std::vector<Range> apart;
  for (const Range& range : ranges) {
    if (!apart.empty() && apart.back().overlaps(range)) {
      apart.back().include(range.high);
    } else if (!range.empty()) {
      apart.push_back(range);
    }
  }
  return apart;
}

}  // namespace

std::vector<Loss> find_holes(const Capture& capture) {
  std::vector<Loss> holes;
  if (!capture.has_holes()) return holes;
  const std::vector<ChunkRef>& chunks = capture.chunks();
  for (size_t index = 0; index < chunks.size(); ++index) {
    const uint64_t expected = index == 0 ? 0 : chunks[index - 1].last_sequence() + 1;
    if (chunks[index].header.sequence == expected && !capture.is_known_damaged(index)) continue;
    Loss loss{.times = {format::kLowest, format::kLowest}};
    const auto begin = [&](const Chunk& chunk) { read_beginning(chunk, loss); };
    for (size_t before = index; before > 0 && !capture.with_chunk(before - 1, begin);) --before;
    const auto end = [&](const Chunk& chunk) { read_end(chunk, loss); };
    for (; index < chunks.size() && !capture.with_chunk(index, end); ++index)
      loss.times.high = std::max(loss.times.high, chunks[index].header.times.high);
    loss.times.high = std::max(loss.times.high, loss.times.low);
    holes.push_back(std::move(loss));
  }
  return holes;
}

// The recorder leaves out the gap of a step that follows a lost one. Both neighbours of the lost
// steps may lack scopes and values too.
void add_dropped_steps(std::span<const Step> steps, std::vector<Loss>& losses) {
  for (size_t index = 1; index < steps.size(); ++index) {
    const Step& before = steps[index - 1];
    if (steps[index].gap == format::kUnknown && before.end <= steps[index].start)
      losses.push_back({.times = {before.end, steps[index].start}});
  }
}

bool overlaps_loss(std::span<const Range> losses, Range times) {
  const auto next = std::ranges::lower_bound(losses, times.low, {}, &Range::high);
  return next != losses.end() && next->overlaps(times);
}

std::vector<Range> times_of(std::span<const Loss> losses) {
  std::vector<Range> times;
  for (const Loss& loss : losses) times.push_back(loss.times);
  return joined(std::move(times));
}

std::vector<Segment> without_losses(StepIndex step_index, std::span<const Step> steps,
                                    std::span<const Loss> losses) {
  std::vector<Range> of_lost_steps;
  for (const Loss& loss : losses) {
    for (const auto& [track, start] : loss.open_steps) {
      if (track == steps.front().track &&
          !std::ranges::binary_search(steps, start, {}, &Step::start)) {
        of_lost_steps.push_back({start, loss.times.high});
      }
    }
  }
  std::vector<Range> all = times_of(losses);
  all.insert(all.end(), of_lost_steps.begin(), of_lost_steps.end());
  all = joined(std::move(all));
  of_lost_steps = joined(std::move(of_lost_steps));

  std::vector<Segment> segments;
  for (size_t index = 0; index < step_index.size(); ++index) {
    const auto [start, step] = step_index[index];
    const int64_t next =
        index + 1 < step_index.size() ? step_index[index + 1].start : format::kHighest;
    segments.push_back({start, step});
    // A step that is known to be open gives way only to a lost one inside it.
    for (auto inner = std::ranges::lower_bound(of_lost_steps, start, {}, &Range::high);
         inner != of_lost_steps.end() && inner->low < std::min(next, step->end); ++inner) {
      if (inner->low <= step->start || inner->high >= step->end) continue;
      segments.push_back({std::max(inner->low, start), nullptr});
      if (inner->high + 1 < next) segments.push_back({inner->high + 1, step});
    }
    const auto later = std::ranges::lower_bound(all, step->end, {}, &Range::high);
    if (later == all.end()) continue;
    const int64_t cut = std::max({later->low, step->end, segments.back().start});
    if (cut < next) segments.push_back({cut, nullptr});
  }
  return segments;
}

}  // namespace stepscope::read
