#include "read/rows.hpp"

#include "format/edge_reader.hpp"

namespace stepscope::read {
namespace {

using OpenPart = RankView::OpenPart;

class ScopeCollector {
 public:
  struct Frame : format::OpenScope {
    const Step* step = nullptr;
  };

  ScopeCollector(const RankView& view, OpenPart& part, std::vector<ScopeRow>& rows)
      : view_(view), part_(part), rows_(rows) {}

  void select(uint32_t track) { track_ = track; }

  void enter(std::span<Frame> stack) {
    stack.back().step = part_.cursor(track_).open_at(stack.back().start);
  }

  void leave(std::span<Frame> stack, int64_t time, format::Exit exit) {
    if (exit == format::Exit::detached) return;  // its row comes with its span
    add({.track = track_,
         .scope = stack.back(),
         .unclosed = exit == format::Exit::never_closed,
         .parent_id = stack.size() > 1 ? stack[stack.size() - 2].id : 0,
         .depth = static_cast<uint32_t>(stack.size() - 1),
         .duration = time - stack.back().start},
        stack.back().step,
        part_.cursor(track_).own() &&
            (stack.size() == 1 || stack[stack.size() - 2].step != stack.back().step));
  }

  void add(const format::Span& span, const Step* step, bool is_phase = false) {
    if (!view_.wants(step)) return;
    const format::Track& track = part_.chunk.tracks[span.track];
    rows_.push_back({{&part_.process, step, span.scope.start},
                     span.scope.id,
                     span.parent_id,
                     track.id,
                     track.name,
                     part_.chunk.sites[span.scope.site],
                     span.depth,
                     span.duration,
                     span.scope.child_ns,
                     !span.unclosed,
                     is_phase,
                     part_.measured(span.scope.id)});
  }

 private:
  const RankView& view_;
  OpenPart& part_;
  std::vector<ScopeRow>& rows_;
  uint32_t track_ = 0;
};

}  // namespace

void read_rows(const RankView& view, size_t part, std::vector<ScopeRow>& rows) {
  view.with_part(part, [&](OpenPart& open) {
    ScopeCollector collector(view, open, rows);
    format::replay_scopes(open.chunk, open.last, collector);
    open.chunk.for_each_span(open.last, [&](const format::Span& span) {
      collector.add(span, open.cursor(span.track).open_at(span.scope.start));
    });
  });
}

void read_rows(const RankView& view, size_t part, std::vector<ValueRow>& rows) {
  view.with_part(part, [&](OpenPart& open) {
    open.for_each_value([&](const format::Value& value) {
      const Step* step = open.step_of(value);
      if (!view.wants(step)) return;
      rows.push_back({{&open.process, step, value.time},
                      open.chunk.series[value.series],
                      value.value,
                      value.series});
    });
  });
}

void read_rows(const RankView& view, size_t part, std::vector<EventRow>& rows) {
  view.with_part(part, [&](OpenPart& open) {
    for (const format::Event& event : open.chunk.events()) {
      const Step* step = open.cursor(event.track).open_at(event.time);
      if (!view.wants(step)) continue;
      rows.push_back({{&open.process, step, event.time},
                      open.chunk.tracks[event.track].id,
                      open.chunk.tracks[event.track].name,
                      event.name,
                      event.args});
    }
  });
}

void read_rows(const RankView& view, size_t part, std::vector<StackRow>& rows) {
  view.with_part(part, [&](OpenPart& open) {
    const uint32_t process = view.parts()[part].process;
    for (format::Stack& stack : open.chunk.stacks()) {
      const RankView::TrackSteps* track = view.find_track(process, stack.track);
      StepCursor steps(track != nullptr ? track->step_index : StepIndex(), true);
      const Step* step = steps.latest(stack.time);
      // What follows the last step is no gap.
      if (stack.kind == format::StackKind::profile && step != nullptr && step->finished &&
          stack.time >= step->end && steps.next_change() == format::kHighest)
        step = nullptr;
      if (!view.wants(step) || stack.frames.empty()) continue;
      if (stack.thread.empty()) stack.thread = view.thread_of(process, stack.track);
      rows.push_back({{&open.process, step, stack.time}, std::move(stack)});
    }
  });
}

}  // namespace stepscope::read
