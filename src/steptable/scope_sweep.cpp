#include "steptable/scope_sweep.hpp"

namespace stepscope::steptable {

using What = Occurrence::What;

void ScopeSweep::begin(read::RankView::OpenPart& part, uint32_t process) {
  part_ = &part;
  sites_ = part.chunk.sites;
  facts_ = &slice_.processes[&part.process];
  scopes_ = &facts_->scopes;
  has_measures_ = part.has_measures();
  has_device_ = part.process.capture.has_measures() ||
                !part.process.text(format::kAsyncDeviceProperty).empty();
  for (const format::Lag& lag : part.chunk.lags()) {
    slice_.lags.emplace_back(process, lag);
    ++facts_->lags;
  }
  known_.fill({});
  key_.first = process;
  // The replay enters these again, and they are no edges.
  part.chunk.for_each_open_scope([&](uint32_t track, const format::OpenScope& scope) {
    select(track);
    if (track_ != nullptr && !track_->head)
      track_->counted_until = std::max(track_->counted_until, scope.start);
  });
}

void ScopeSweep::select(uint32_t index) {
  key_.second = part_->chunk.tracks[index].id;
  const auto whole = stepping_.find(key_);
  track_ = whole == stepping_.end() ? nullptr : &tracks_[key_];
  if (track_ != nullptr && has_device_) track_->times = &slice_.scope_times[key_];
}

void ScopeSweep::note_time(CellIndex::Cell cell, size_t column, int64_t from, int64_t time) {
  track_->times->push_back({from, from + time, cell.loop, static_cast<uint32_t>(cell.row),
                            static_cast<uint32_t>(column)});
}

void ScopeSweep::start_at(const SteppingTrack& whole, int64_t time) {
  track_->steps = {whole.steps, true};
  track_->counted_until = time;
  track_->stacks = {std::ranges::upper_bound(whole.stacks, time, {}, &format::Stack::time),
                    whole.stacks.end()};
  track_->next_stop = format::kLowest;
}

void ScopeSweep::stop(std::span<Frame> stack, int64_t time) {
  if (!track_->head) {
    // The last nanosecond is counted here, so that a scope that ends with this edge has its column.
    Head& head = track_->head.emplace(Head{.from = track_->counted_until, .until = time - 1});
    for (const Frame& frame : stack) {
      head.stack.push_back(
          {{.site = static_cast<uint32_t>(head.sites.size()), .start = frame.start}});
      head.sites.push_back(sites_[frame.site]);
    }
    start_at(stepping_.at(key_), head.until);
  }
  place_stacks(stack, time);
  track_->next_stop = track_->stacks.empty() ? format::kHighest : track_->stacks.front()->time;
}

void ScopeSweep::join(SteppingTracks& tracks) {
  for (auto& [key, track] : tracks_) {
    if (!track.head) continue;
    track_ = &track;
    SteppingTrack& whole = tracks.at(key);
    const int64_t end = std::max(track.counted_until, whole.counted_until);
    sites_ = track.head->sites;
    known_.fill({});
    start_at(whole, std::exchange(whole.counted_until, end));
    count({}, track.head->from);  // there may be no chunk for this time
    count(track.head->stack, track.head->until);
    settle();
  }
}

void ScopeSweep::place_last_stacks() {
  for (const auto& [key, whole] : stepping_) {
    track_ = &tracks_[key];
    start_at(whole, whole.counted_until);
    place_stacks({}, format::kHighest);
  }
}

void ScopeSweep::settle() {
  Stretch& now = track_->now;
  if (now.taken == 0) return;
  now.loop->times[now.is_gap ? Loop::kGap : Loop::kUntracked].at(now.cell.row, 0) -=
      std::exchange(now.taken, 0);
}

void ScopeSweep::look_up(int64_t time) {
  settle();
  const read::Step* step = track_->steps.latest(time);
  const int64_t next = track_->steps.next_change();
  const bool is_gap = step != nullptr && time >= step->end;
  const CellIndex::Cell cell =
      is_gap && next == format::kHighest ? CellIndex::Cell() : cells_.find(step);
  Stretch& now = track_->now;
  if (cell.loop != now.cell.loop)
    now.loop = cell.loop == nullptr || cell.loop->thinned ? nullptr : &slice_.of(*cell.loop);
  now.from = time;
  now.until = step != nullptr && !is_gap ? std::min(step->end, next) : next;
  now.step = step;
  now.cell = cell;
  now.is_gap = is_gap;
}

void ScopeSweep::learn(Known& known, uint32_t parent, uint32_t site) {
  LoopSlice& loop = *track_->now.loop;
  const size_t column = loop.column_of(parent, sites_[site]);
  const Column& own = loop.columns[column];
  known = {&loop, parent, site, static_cast<uint32_t>(column),
           among_ranks_ && column != parent && (own.role == Role::collective || own.is_backward())};
}

bool ScopeSweep::resolve_slowly(std::span<Frame> stack) {
  const Stretch& now = track_->now;
  uint32_t parent = Loop::kUntracked;
  for (Frame& frame : stack) {
    // A mark may fall inside a checkpoint or a wait, which then goes on in the next step.
    if (frame.start < now.step->start &&
        (!now.step->marked || role_of(sites_[frame.site].cat) == Role::scope)) {
      continue;
    }
    assign(frame, parent);
    parent = frame.column;
  }
  return parent != Loop::kUntracked && stack.back().loop == now.loop &&
         stack.back().column == parent;
}

// A fetch in a gap is for the step that follows. Null if there is none.
const format::Site* ScopeSweep::fetch_in(std::span<Frame> stack) const {
  if (!track_->now.is_gap || track_->now.loop == nullptr) return nullptr;
  const auto found =
      std::ranges::find(stack, "data", [&](const Frame& frame) { return sites_[frame.site].cat; });
  return found != stack.end() ? &sites_[found->site] : nullptr;
}

void ScopeSweep::count_slowly(std::span<Frame> stack, int64_t from, int64_t time) {
  for (Stretch& now = track_->now; from < time; from = now.until) {
    look_up(from);
    const int64_t amount = std::min(time, now.until) - from;
    const format::Site* fetch = fetch_in(stack);
    if (fetch == nullptr) {
      const int64_t taken = now.taken;
      add(stack, from, amount);
      if (now.is_gap && now.taken > taken) now.loop->columns[stack.back().column].in_gaps += amount;
      continue;
    }
    now.taken += amount;
    const auto [loop, row] = cells_.find(track_->steps.latest(now.until));
    if (loop == nullptr) continue;
    LoopSlice& next = slice_.of(*loop);
    const size_t column = next.column_of(Loop::kUntracked, *fetch);
    next.times[column].at(row, 0) += amount;
    next.columns[column].in_gaps += amount;
    if (track_->times != nullptr) note_time({loop, row}, column, from, amount);
  }
}

void ScopeSweep::place_stacks(std::span<Frame> stack, int64_t time) {
  for (auto& stacks = track_->stacks; !stacks.empty() && stacks.front()->time <= time;
       stacks = stacks.subspan(1)) {
    look_up(stacks.front()->time);
    const Stretch& now = track_->now;
    CellIndex::Cell cell = now.cell;
    size_t column = now.is_gap ? Loop::kGap : Loop::kUntracked;
    if (now.step != nullptr && now.step->thinned) {
      cell = cells_.find(now.step);
    } else if (const format::Site* fetch = fetch_in(stack)) {
      cell = cells_.find(track_->steps.latest(now.until));
      if (cell.loop != nullptr) column = slice_.of(*cell.loop).column_of(Loop::kUntracked, *fetch);
    } else if (now.loop != nullptr && !stack.empty() && resolve(stack)) {
      column = stack.back().column;
    }
    if (cell.loop != nullptr)
      slice_.of(*cell.loop).samples.push_back({stacks.front(), cell.row, column});
  }
}

void ScopeSweep::note(What what, CellIndex::Cell cell, const Frame& frame, int64_t end) {
  const auto measured = part_->measured(frame.id);
  slice_.occurrences.push_back({what, key_.first, key_.second, cell, frame.start, end,
                                measured ? measured->device : std::nullopt,
                                measured && measured->synced});
}

void ScopeSweep::leave_slowly(std::span<Frame> stack, int64_t time, format::Exit exit) {
  const Frame& frame = stack.back();
  const format::Site& site = sites_[frame.site];
  if (frame.loop != nullptr) {
    Column& column = frame.loop->columns[frame.column];
    if (frame.meets && frame.loop == track_->now.loop)
      note(column.role == Role::collective ? What::collective : What::backward, track_->now.cell,
           frame, time);
    if (const auto length = static_cast<float>(time - frame.start);
        column.role > Role::scope && length > column.longest && role_of(site.cat) != Role::scope &&
        frame.start > frame.loop->first_end) {
      column.longest = length;
      column.args = site.args;
    }
  }
  const auto on_device = [&](const Frame& each) {
    const auto measured = part_->measured(each.id);
    return measured && measured->device;
  };
  if (exit == format::Exit::never_closed) {
    facts_->open_scopes.insert(facts_->open_scopes.begin(),
                               {key_.second, site.name, role_of(site.cat), frame.start});
  } else if (track_ == nullptr) {
    if (site.cat == "gc") note(What::others_gc, {}, frame, time);
    if (site.name == kGradientWait) note(What::gradient_wait, {}, frame, time);
  } else if (on_device(frame) && std::ranges::none_of(stack.first(stack.size() - 1), on_device)) {
    note(What::device, {}, frame, time);
  }
}

}  // namespace stepscope::steptable
