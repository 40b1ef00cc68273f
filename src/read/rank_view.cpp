#include "read/rank_view.hpp"

#include <ranges>

#include "base/parallel.hpp"
#include "base/text.hpp"

namespace stepscope::read {
namespace {

using format::Chunk;
using format::RecordType;

constexpr uint32_t kNone = UINT32_MAX;

template <class Visit>
void for_each_step(const Chunk& chunk, bool last, Visit visit) {
  chunk.for_each_step(RecordType::steps, visit);
  if (last) chunk.for_each_step(RecordType::open_steps, visit);
}

bool picks(const Selection& selection, const Chunk& chunk, const format::Step& step) {
  return selection.steps.contains(step.number) && selection.starts.contains(step.start) &&
         (!selection.step_name ||
          base::valid_utf8(chunk.strings[step.name]) == selection.step_name);
}

constexpr auto comes_before = [](const Step& a, const Step& b) {
  return std::tie(a.process, a.track, a.start, b.end) <
         std::tie(b.process, b.track, b.start, a.end);
};

// `steps` are one track's.
void link_stretches(std::span<Step> steps) {
  std::map<uint32_t, const Step*> next_marked;
  for (Step& step : steps | std::views::reverse) {
    if (!step.marked || !step.in_tree()) continue;
    const Step*& next = next_marked[step.name];
    if (next != nullptr && next->start == step.end) {
      step.to_stretch_end = static_cast<uint32_t>(&next->stretch_end() - &step);
    }
    next = &step;
  }
}

template <class Visit>
void for_each_track(std::span<Step> steps, Visit visit) {
  while (!steps.empty()) {
    const std::span<Step> own = std::ranges::equal_range(steps, steps[0].track, {}, &Step::track);
    visit(own);
    steps = steps.subspan(own.size());
  }
}

// The last one tells of what is still open.
std::vector<size_t> chunks_for(const Capture& capture, format::Range times) {
  std::vector<size_t> chunks = capture.chunks_in(times);
  if (chunks.empty() || chunks.back() != capture.last()) chunks.push_back(capture.last());
  return chunks;
}

// From the first selected step to past the last, as what follows a step may still be its metric.
format::Range find_times(const Rank& processes, const Selection& selection) {
  format::Range times;
  for (const Process* process : processes) {
    const Capture& capture = process->capture;
    std::optional<size_t> latest;
    for (const size_t index : chunks_for(capture, selection.starts)) {
      const format::ChunkHeader& header = capture.chunks()[index].header;
      const bool last = index == capture.last();
      if (!last && !selection.steps.overlaps(header.steps)) continue;
      capture.with_chunk(index, [&](const Chunk& chunk) {
        for_each_step(chunk, last, [&](const format::Step& step) {
          if (!picks(selection, chunk, step)) return;
          times.include(step.start);
          times.include(header.times.high);
          latest = index;
        });
      });
      capture.release_pages(index);
    }
    if (!latest) continue;
    const auto later = std::span(capture.chunks()).subspan(*latest + 1);
    const auto next = std::ranges::find_if(
        later, [](const ChunkRef& chunk) { return chunk.header.step_count > 0; });
    times.include(next != later.end() ? next->header.times.high : format::kHighest);
  }
  return times;
}

bool may_hold(const Capture& capture, size_t chunk, format::Range times) {
  return chunk == capture.last() || capture.chunks()[chunk].header.times.overlaps(times);
}

}  // namespace

RankView::RankView(Rank processes, Selection selection, Pages pages)
    : processes_(std::move(processes)),
      selection_(std::move(selection)),
      pages_(pages),
      parts_(parts_for(processes_, selection_)) {
  for (const Process* process : processes_) {
    scopes_lost_until_ = std::max(scopes_lost_until_,
                                  process->capture.scopes_lost_until().value_or(format::kLowest));
  }
  constexpr size_t kMostKept = 96 << 20;
  if (count_bytes() > kMostKept) pages_ = Pages::release;
  load_steps();
  segments_ = base::BigArray<Segment>(2 * steps_.size());
  for (uint32_t process = 0; process < processes_.size(); ++process)
    add_process(process, std::ranges::equal_range(steps_.all(), process, {}, &Step::process));
}

std::vector<RankView::Part> RankView::parts_for(const Rank& processes, const Selection& selection) {
  const format::Range times =
      selection.picks_steps() ? find_times(processes, selection) : format::Range::all();
  std::vector<Part> parts;
  for (uint32_t process = 0; process < processes.size() && !times.empty(); ++process) {
    for (const size_t chunk : chunks_for(processes[process]->capture, times))
      parts.push_back({process, chunk});
  }
  return parts;
}

size_t RankView::count_bytes() const {
  size_t bytes = 0;
  for (const auto& [process, chunk, stacks] : parts_) {
    bytes += processes_[process]->capture.chunks()[chunk].payload.size();
  }
  return bytes;
}

size_t RankView::count_slices() const {
  constexpr size_t kSliceBytes = 512 << 10;
  constexpr size_t kMostSlices = 32;
  return std::min(count_bytes() / kSliceBytes + 1, kMostSlices);
}

bool RankView::may_hold(size_t part, format::Range times) const {
  return read::may_hold(processes_[parts_[part].process]->capture, parts_[part].chunk, times);
}

void RankView::done_with(const Part& part) const {
  if (pages_ == Pages::release) processes_[part.process]->capture.release_pages(part.chunk);
}

void RankView::load_steps() {
  std::vector<size_t> offsets{0};
  for (const auto& [process, index, stacks] : parts_) {
    const Capture& capture = processes_[process]->capture;
    const ChunkRef& ref = capture.chunks()[index];
    size_t count = std::min<size_t>(ref.header.step_count, ref.payload.size());
    if (index == capture.last()) {
      capture.with_chunk(index, [&](const Chunk& chunk) {
        chunk.for_each_step(RecordType::open_steps, [&](const format::Step&) { ++count; });
      });
    }
    offsets.push_back(offsets.back() + count);
  }
  if (offsets.back() >= kNone)
    throw base::ReadError("a rank has too many steps; select some of them");

  steps_ = base::BigArray<Step>(offsets.back());
  std::vector<size_t> counts(parts_.size());
  std::atomic<bool> sorted = true;
  base::parallel_for(parts_.size(), [&](size_t part, size_t /*worker*/) {
    const std::span room(steps_.data() + offsets[part], offsets[part + 1] - offsets[part]);
    const Capture& capture = processes_[parts_[part].process]->capture;
    if (capture.is_intact(parts_[part].chunk) && !room.empty())
      counts[part] = decode_steps(parts_[part], room);
    done_with(parts_[part]);
    // Checked while they are in the cache.
    if (!std::ranges::is_sorted(room.first(counts[part]), comes_before)) sorted = false;
    if (std::ranges::any_of(room.first(counts[part]), &Step::marked)) any_marked_ = true;
  });
  // A damaged chunk leaves a hole.
  for (size_t part = 0; part < parts_.size(); ++part) {
    if (steps_.size() != offsets[part]) {
      std::copy_n(steps_.data() + offsets[part], counts[part], steps_.data() + steps_.size());
    }
    const Step* first = steps_.data() + steps_.size();
    if (counts[part] > 0 && steps_.size() > 0 && comes_before(*first, first[-1])) sorted = false;
    steps_.resize(steps_.size() + counts[part]);
  }
  if (!sorted) std::ranges::sort(steps_.all(), comes_before);
}

[[gnu::flatten]] size_t RankView::decode_steps(Part& part, std::span<Step> room) {
  const Process& process = *processes_[part.process];
  const bool running = process.ending.state == State::running;
  const bool all = !selection_.picks_steps();
  size_t count = 0;
  const bool whole = process.capture.with_chunk(part.chunk, [&](const Chunk& chunk) {
    part.may_have_stacks = !chunk.body(RecordType::stacks).empty();
    std::vector<uint32_t> names(chunk.strings.size(), kNone);
    for_each_step(chunk, part.chunk == process.capture.last(), [&](const format::Step& step) {
      if (count == room.size()) format::malformed("it has more steps than its header says");
      if (names[step.name] == kNone) names[step.name] = name_index(chunk.strings[step.name]);
      const int64_t end = step.start + step.duration;
      const bool goes_on = running && step.unfinished && end > chunk.status.now;
      room[count++] = {.start = step.start,
                       .end = goes_on ? format::kHighest : end,
                       .number = step.number,
                       .gap = step.gap,
                       .track = chunk.tracks[step.track].id,
                       .process = part.process,
                       .name = names[step.name],
                       .finished = !step.unfinished,
                       .marked = step.marked,
                       .selected = all || picks(selection_, chunk, step),
                       .thinned = step.thinned || step.start <= scopes_lost_until_};
    });
    const std::scoped_lock lock(mutex_);
    for (const format::Track& track : chunk.tracks) {
      if (track.has_steps) threads_.try_emplace({part.process, track.id}, track.name);
    }
  });
  return whole ? count : 0;
}

uint32_t RankView::name_index(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, added] = name_indexes_.try_emplace(name, names_.size());
  if (added) names_.push_back(name);
  return entry->second;
}

void RankView::add_process(uint32_t process, std::span<Step> steps) {
  std::vector<Loss> losses = find_holes(processes_[process]->capture);
  if (processes_[process]->dropped > 0)
    for_each_track(steps, [&](std::span<Step> own) { add_dropped_steps(own, losses); });
  const std::vector<format::Range>& times = losses_.emplace_back(times_of(losses));
  if (!times.empty()) {
    for (Step& step : steps) step.thinned |= overlaps_loss(times, {step.start, step.end});
  }
  for_each_track(steps, [&](std::span<Step> own) { add_track(own, losses); });
}

void RankView::add_track(std::span<Step> steps, std::span<const Loss> losses) {
  const size_t before = segments_.size();
  duration_ = std::max(duration_, steps.back().start - steps.front().start);
  if (any_marked_) link_stretches(steps);
  append_index(steps, segments_);
  StepIndex step_index = segments_.all().subspan(before);
  if (!losses.empty())
    step_index = indexes_with_losses_.emplace_back(without_losses(step_index, steps, losses));
  tracks_.push_back({steps[0].process, steps[0].track, steps, step_index});
}

const RankView::TrackSteps* RankView::find_track(uint32_t process, uint64_t track) const {
  const auto key = [](const TrackSteps& entry) { return std::pair(entry.process, entry.track); };
  const auto found = std::ranges::lower_bound(tracks_, std::pair(process, track), {}, key);
  return found != tracks_.end() && key(*found) == std::pair(process, track) ? &*found : nullptr;
}

std::string_view RankView::thread_of(uint32_t process, uint64_t track) const {
  const auto found = threads_.find({process, track});
  return found == threads_.end() ? std::string_view() : found->second;
}

StepCursor RankView::cursor_for(uint32_t process, const format::Track& track) const {
  if (const TrackSteps* own = find_track(process, track.id)) return {own->step_index, true};
  if (track.has_steps) return {{}, true};
  for (const uint64_t lender : {track.inherits, track.thread}) {
    if (const TrackSteps* found = find_track(process, lender)) return {found->step_index, false};
  }
  if (tracks_.size() == 1) return {tracks_.front().step_index, false};
  std::call_once(merged_once_, [&] {
    std::vector<StepIndex> indexes;
    for (const TrackSteps& entry : tracks_) indexes.push_back(entry.step_index);
    merged_ = merge_indexes(indexes);
  });
  return {merged_, false};
}

RankView::OpenPart::OpenPart(const RankView& view, const Part& part, const Chunk& chunk)
    : chunk(chunk),
      process(*view.processes_[part.process]),
      last(part.chunk == process.capture.last()),
      view_(view),
      part_(part),
      cursors_(chunk.tracks.size()) {}

StepCursor& RankView::OpenPart::cursor(uint32_t track) {
  std::optional<StepCursor>& cursor = cursors_[track];
  if (!cursor) cursor = view_.cursor_for(part_.process, chunk.tracks[track]);
  return *cursor;
}

std::shared_ptr<const Measured> RankView::OpenPart::measured(uint64_t scope_id) {
  if (!has_measures()) return nullptr;
  if (!measures_)
    measures_ = std::make_shared<Measures>(read_measures(process.capture, part_.chunk, chunk));
  const auto found = measures_->find(scope_id);
  return found == measures_->end() ? nullptr
                                   : std::shared_ptr<const Measured>(measures_, &found->second);
}

}  // namespace stepscope::read
