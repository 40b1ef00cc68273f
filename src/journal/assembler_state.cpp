// The assembler's state between chunks. The writer itself goes on from these bytes, so recovery
// after a crash runs the code that every chunk runs.
#include "journal/assembler.hpp"

namespace stepscope::journal {
namespace {

using format::ByteReader;
using format::ByteWriter;

// Nobody says when a task has ended, and a server has no end of them.
constexpr ptrdiff_t kMaxIdleTasks = 256;

// Each lists a struct's plain fields once, for both directions.
template <class Track, class Field>
void track_fields(Track& track, Field field) {
  field(track.thread, track.inherits, track.tid, track.has_steps, track.exited, track.first_time,
        track.last_time, track.last_content, track.last_step_end, track.last_outer_end,
        track.excess_depth);
}

template <class Step, class Field>
void step_fields(Step& step, Field field) {
  field(step.key, step.marked, step.thinned, step.number, step.start, step.gap,
        step.last_inner_end);
}

template <class Scope, class Field>
void scope_fields(Scope& scope, Field field) {
  field(scope.id, scope.start, scope.child_ns);
}

auto writing(ByteWriter& out) {
  return [&out](const auto&... fields) { (out.uint(static_cast<uint64_t>(fields)), ...); };
}

auto reading(ByteReader& in) {
  return [&in]<class... T>(T&... fields) { ((fields = static_cast<T>(in.uint())), ...); };
}

}  // namespace

void Assembler::save_track(ByteWriter& out, const Track& track) const {
  const auto put = writing(out);
  put(track.id);
  track_fields(track, put);
  out.bytes(track.name);
  put(track.scopes.size());
  for (const Frame& frame : track.scopes) {
    put(frame.key);
    scope_fields(frame, put);
    write_site(out, chunk_.site_at(frame.site));
  }
  put(track.steps.size());
  for (const OpenStep& step : track.steps) {
    step_fields(step, put);
    out.bytes(step.name);
  }
  put(track.spans.size());
  for (const auto& [key, span] : track.spans) {
    put(key, span.detached, span.parent_id, span.depth);
    scope_fields(span.scope, put);
    write_site(out, chunk_.site_at(span.scope.site));
  }
  put(track.late_values.size());
  for (const auto& [key, late] : track.late_values) {
    put(key, late.time);
    out.bytes(late.series);
  }
}

void Assembler::restore_track(ByteReader& in) {
  const auto get = reading(in);
  Track& restored = track(in.uint());
  track_fields(restored, get);
  restored.name = in.bytes();
  restored.scopes.resize(in.count());
  for (Frame& frame : restored.scopes) {
    get(frame.key);
    scope_fields(frame, get);
    frame.site = chunk_.site(read_site(in));
    chunk_.add_open_scope(row(restored), frame);
    restored.carried.push_back(frame);
  }
  restored.steps.resize(in.count());
  for (OpenStep& step : restored.steps) {
    step_fields(step, get);
    step.name = in.bytes();
  }
  for (size_t left = in.count(); left > 0; --left) {
    uint64_t key = 0;
    format::Span span;
    get(key, span.detached, span.parent_id, span.depth);
    scope_fields(span.scope, get);
    span.scope.site = chunk_.site(read_site(in));
    restored.spans.emplace(key, span);
  }
  for (size_t left = in.count(); left > 0; --left) {
    LateValue& late = restored.late_values[in.index(UINT32_MAX)];
    get(late.time);
    late.series = in.bytes();
  }
  open_ += restored.steps.size() + restored.spans.size() + restored.late_values.size();
}

void Assembler::save(ByteWriter& out) const {
  const auto idle_tasks = std::ranges::count_if(tracks_, [](const auto& entry) {
    const Track& track = entry.second;
    return track.id != track.thread && track.has_steps && track.idle();
  });
  const auto worth_keeping = [&](const auto& entry) {
    const Track& track = entry.second;
    if (!track.idle()) return true;
    return track.id == track.thread ? !track.exited
                                    : track.has_steps && idle_tasks <= kMaxIdleTasks;
  };
  writing(out)(recording_start_, next_scope_id_, next_span_id_, dropped_,
               std::ranges::count_if(tracks_, worth_keeping));
  for (const auto& entry : tracks_) {
    if (worth_keeping(entry)) save_track(out, entry.second);
  }
  out.uint(tickets_.size());
  for (const auto& [id, ticket] : tickets_) writing(out)(id, ticket.number, ticket.flags);
}

void Assembler::restore(ByteReader& in, int64_t base) {
  reading(in)(recording_start_, next_scope_id_, next_span_id_, dropped_);
  chunk_.reset(base, next_scope_id_);
  tracks_.clear();
  open_ = 0;
  changed_ = false;
  for (size_t left = in.count(); left > 0; --left) restore_track(in);
  tickets_.clear();
  for (size_t left = in.count(); left > 0; --left) {
    format::Ticket& ticket = tickets_[in.uint()];
    reading(in)(ticket.number, ticket.flags);
  }
}

}  // namespace stepscope::journal
