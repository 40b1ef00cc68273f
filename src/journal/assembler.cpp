#include "journal/assembler.hpp"

#include <algorithm>

namespace stepscope::journal {
namespace {

using format::kUnknown;

// Detached scopes wait among the spans, under keys that no span has.
uint64_t detached_key(uint32_t key) { return kKeyMask + 1 + key; }

format::Span span_within(std::span<const Assembler::Frame> parents, format::OpenScope scope) {
  return {.scope = scope,
          .parent_id = parents.empty() ? 0 : parents.back().id,
          .depth = static_cast<uint32_t>(parents.size())};
}

}  // namespace

Assembler::Track& Assembler::track(uint64_t id) {
  Track& found = tracks_[id];
  if (found.id == 0) {
    found.id = found.thread = id;
    found.last_time = recording_start_;
  }
  return found;
}

Assembler::Track* Assembler::find_track(uint64_t id) {
  const auto found = tracks_.find(id);
  return found == tracks_.end() ? nullptr : &found->second;
}

int64_t Assembler::last_time() const {
  int64_t time = recording_start_;
  for (const auto& [id, track] : tracks_) time = std::max(time, track.last_time);
  return time;
}

void Assembler::detach_innermost(Track& track, int64_t time) {
  const Frame& frame = track.scopes.back();
  format::Span span = span_within(std::span(track.scopes).first(track.scopes.size() - 1), frame);
  span.detached = true;
  const uint64_t key = detached_key(frame.key);
  track.spans.emplace(key, span);
  chunk_.edges().detach(row(track), time);
  pop(track, time);
  if (++open_ > kMaxOpen) close_span(track, key, time, true);
}

void Assembler::begin_scope(Track& track, uint32_t site, uint32_t key, int64_t time,
                            const format::Ticket& ticket) {
  if (track.scopes.size() >= kMaxDepth) {
    ++track.excess_depth;
    ++dropped_;
    return;
  }
  if (ticket.number != 0) tickets_[next_scope_id_] = ticket;
  push(track, site, key, advance(track, time));
  chunk_.edges().begin(row(track), site, track.last_time);
}

bool Assembler::end_scope(Track& track, uint32_t key, int64_t time) {
  if (track.excess_depth > 0) {
    --track.excess_depth;
    return true;
  }
  const auto found = std::find_if(track.scopes.rbegin(), track.scopes.rend(),
                                  [&](const Frame& frame) { return frame.key == key; });
  if (found != track.scopes.rend()) {
    const int64_t now = advance(track, time);
    for (auto inner = found - track.scopes.rbegin(); inner > 0; --inner) {
      detach_innermost(track, now);
    }
    if (now == time) {
      chunk_.edges().end(row(track), track.scopes.back().site, now);
      pop(track, now);
      return true;
    }
    // Another thread ended it, and its own has been drained past that moment.
    detach_innermost(track, now);
  }
  return close_span(track, detached_key(key), time, false);
}

void Assembler::begin_span(Track& track, uint32_t site, uint32_t key, int64_t time,
                           const format::Ticket& ticket) {
  if (open_ >= kMaxOpen) {
    ++dropped_;
    return;
  }
  time = track.last_content = advance(track, time);
  close_span(track, key, time, true);  // open for so long that its key has come round again
  track.spans.emplace(
      key, span_within(track.scopes, {.site = site, .id = next_span_id_, .start = time}));
  if (ticket.number != 0) tickets_[next_span_id_] = ticket;
  next_span_id_ += format::edge::kIdStride;
  ++open_;
  changed_ = true;
}

bool Assembler::end_span(Track& track, uint32_t key, int64_t time, bool abandoned) {
  return close_span(track, key, time, abandoned);
}

bool Assembler::close_span(Track& track, uint64_t key, int64_t time, bool abandoned) {
  const auto found = track.spans.find(key);
  if (found == track.spans.end()) return false;
  format::Span& span = found->second;
  span.track = row(track);
  span.unclosed = abandoned;
  span.duration = std::max<int64_t>(time - span.scope.start, 0);
  chunk_.add_span(span);
  track.spans.erase(found);
  --open_;
  return true;
}

void Assembler::begin_step(Track& track, OpenStep step, unsigned flags) {
  if (open_ >= kMaxOpen) {
    ++dropped_;
    return;
  }
  const bool follows_loss = (flags & StepFlags::kFollowsLoss) != 0;
  const bool chained = (flags & StepFlags::kChained) != 0 && track.last_step_end != kUnknown;
  const int64_t previous =
      track.steps.empty() ? track.last_outer_end : track.steps.back().last_inner_end;
  if (chained && !follows_loss) {
    step.start = track.last_step_end;
    step.gap = 0;
  } else if ((flags & StepFlags::kFromStart) != 0) {
    step.start = recording_start_;
  } else if ((flags & StepFlags::kTakesOver) != 0) {
    step.start = std::max(std::min(step.start, track.first_time), recording_start_);
  } else {
    if ((flags & StepFlags::kDatedBack) != 0) {
      const int64_t outer = track.steps.empty() ? recording_start_ : track.steps.back().start + 1;
      step.start = std::max({step.start, previous, outer});
    } else {
      step.start = track.last_content = advance(track, std::max(step.start, track.last_time + 1));
    }
    if (previous != kUnknown && !follows_loss) step.gap = step.start - previous;
  }
  step.marked = (flags & StepFlags::kMarked) != 0;
  step.thinned = (flags & StepFlags::kThinned) != 0;
  track.steps.push_back(std::move(step));
  track.has_steps = true;
  ++open_;
  changed_ = true;
}

void Assembler::renumber_step(Track& track, uint32_t key, int64_t number) {
  const auto step = std::ranges::find(track.steps, key, &OpenStep::key);
  if (step != track.steps.end()) step->number = number;
}

format::Step Assembler::step_row(Track& track, const OpenStep& step, int64_t end) {
  return {.track = row(track),
          .name = chunk_.string(step.name),
          .marked = step.marked,
          .number = step.number,
          .start = step.start,
          .duration = std::max<int64_t>(end - step.start, 0),
          .gap = step.gap,
          .thinned = step.thinned};
}

bool Assembler::end_step(Track& track, uint32_t key, int64_t time, int64_t number, bool withdrawn,
                         std::span<const NamedValue> counters) {
  const auto step = std::ranges::find(track.steps, key, &OpenStep::key);
  if (step == track.steps.end()) return false;
  if (!withdrawn) {
    time = std::max(time, step->start + 1);
    advance(track, time);
    step->number = number;
    chunk_.add_step(step_row(track, *step, time));
    for (const auto& [series, value] : counters) {
      chunk_.add_value(
          {.track = row(track), .series = chunk_.series(series), .time = time - 1, .value = value});
    }
    track.last_step_end = time;
    // One that is dated back may end before those that seemed to be inside it.
    (step == track.steps.begin() ? track.last_outer_end : std::prev(step)->last_inner_end) =
        std::max(time, step->last_inner_end);
  }
  track.steps.erase(step);
  --open_;
  changed_ = true;
  return true;
}

void Assembler::add_value(Track& track, uint32_t series, double value, int64_t time,
                          bool is_counter) {
  // The readings of one sample share a time, which is then stored once.
  constexpr int64_t kOneSample = 100'000;
  if (!is_counter || track.last_reading != track.last_time || time - track.last_time > kOneSample)
    advance(track, time);
  (is_counter ? track.last_reading : track.last_content) = track.last_time;
  chunk_.add_value(
      {.track = row(track), .series = series, .time = track.last_time, .value = value});
}

void Assembler::add_event(Track& track, std::string_view name, std::string_view args,
                          int64_t time) {
  track.last_content = advance(track, time);
  chunk_.add_event({.track = row(track), .time = track.last_time, .name = name, .args = args});
}

// What follows the last mark is a step only if something was recorded in it.
void Assembler::settle_marked_steps(Track& track, int64_t time) {
  for (const OpenStep& step : track.steps) {
    if (!step.marked || track.last_content < step.start) continue;
    format::Step unfinished = step_row(track, step, std::max(time, track.last_time + 1));
    unfinished.unfinished = true;
    chunk_.add_step(unfinished);
  }
  open_ -= std::erase_if(track.steps, [](const OpenStep& step) { return step.marked; });
}

void Assembler::end_thread(uint64_t thread) {
  Track* track = find_track(thread);
  if (track == nullptr) return;
  track->exited = true;
  changed_ = changed_ || !track->idle();
  settle_marked_steps(*track, track->last_time);
}

void Assembler::end_recording(int64_t time) {
  for (auto& [id, track] : tracks_) settle_marked_steps(track, time);
}

std::string_view Assembler::finish(uint64_t sequence, const format::Status& status,
                                   bool may_go_on) {
  for (auto& [id, track] : tracks_) {
    for (const OpenStep& step : track.steps) {
      chunk_.add_open_step(step_row(track, step, status.now + 1));
    }
    for (auto& [key, span] : track.spans) {
      span.track = row(track);
      span.duration = std::max<int64_t>(status.now - span.scope.start, 0);
      chunk_.add_open_span(span);
    }
    if (track.row == kNoRow) continue;
    const auto ended =
        std::ranges::mismatch(track.carried, track.scopes, {}, &format::OpenScope::id, &Frame::id)
            .in1;
    if (ended != track.carried.end()) chunk_.cover(ended->start);
    chunk_.update_track(track.row, {.id = id,
                                    .kind = id == track.thread ? format::TrackKind::thread
                                                               : format::TrackKind::task,
                                    .thread = track.thread,
                                    .inherits = track.inherits,
                                    .tid = track.tid,
                                    .name = track.name,
                                    .has_steps = track.has_steps});
  }
  finish_tickets();
  return chunk_.finish(sequence, status, may_go_on);
}

}  // namespace stepscope::journal
