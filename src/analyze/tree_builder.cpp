#include "analyze/tree_builder.hpp"

#include "format/edge_reader.hpp"

namespace stepscope::analyze {
namespace {

using read::RankView;
using read::Step;

constexpr uint32_t kOutside = UINT32_MAX;

Tree::Root root_key(std::optional<std::string_view> step_name, const read::Process& process,
                    std::string_view thread, bool own_steps, bool async) {
  std::string label = (process.worker ? "worker " : "") + std::string(thread);
  return {.step_name = step_name ? std::optional(std::string(*step_name)) : std::nullopt,
          .thread = async ? label + " (async)" : label,
          .sequential = !async && (own_steps || !process.worker)};
}

// On a track with steps of its own, a scope counts only until its stretch of steps ends, and what
// encloses a step is not in that step's paths. So the times add up. A track that borrows another's
// steps is not in time with them: each outermost scope goes whole to the step it starts in.
class ScopeAdder {
 public:
  struct Frame : format::OpenScope {
    uint32_t node = 0;
    uint32_t context = kOutside;  // the stretch, or if borrowed the step's name
    int64_t counts_until = 0;
    int64_t next_step = 0;
  };

  ScopeAdder(Tree& tree, const RankView& view, RankView::OpenPart& part)
      : tree_(tree), view_(view), part_(part), last_child_(part.chunk.sites.size()) {}

  void select(uint32_t track) {
    track_ = track;
    cursor_ = &part_.cursor(track);
    root_ = Tree::kNone;
  }

  [[gnu::always_inline]] void enter(std::span<Frame> stack) {
    Frame& frame = stack.back();
    const Step* step = counted_step(frame.start);
    frame.counts_until = format::kHighest;
    frame.next_step = cursor_->own() ? cursor_->next_change() : format::kHighest;
    if (!cursor_->own()) {
      const uint32_t inherited = stack.size() > 1 ? stack[stack.size() - 2].context : kOutside;
      frame.context = inherited != kOutside || step == nullptr ? inherited : step->name;
    } else if (step != nullptr) {
      frame.context = step->stretch;
      frame.counts_until = view_.steps()[step->stretch].end;
    }

    size_t above = stack.size() - 1;
    while (above > 0 && stack[above - 1].context != frame.context) --above;
    frame.node = child(above > 0 ? stack[above - 1].node : root(step), frame.site);
  }

  [[gnu::always_inline]] void leave(std::span<Frame> stack, int64_t time, format::Exit exit) {
    const Frame& frame = stack.back();
    const int64_t end = std::min(time, frame.counts_until);
    add(frame.node, frame.site, end - frame.start, exit != format::Exit::never_closed);
    if (end > frame.next_step) [[unlikely]] {
      add_nested_steps(frame, end);
    }
    if (!cursor_->own() && stack.size() > 1 && stack[stack.size() - 2].context != frame.context) {
      for (const Frame& outer : stack.first(stack.size() - 1)) {
        tree_[outer.node].nested += end - frame.start;
      }
    }
  }

  void add_span(const format::Span& span) {
    if (span.detached) return;  // counted up to where it left its parent
    select(span.track);
    const uint32_t parent = tree_.root(key(counted_step(span.scope.start), true));
    add(child(parent, span.scope.site), span.scope.site, span.duration, !span.unclosed);
  }

 private:
  struct Child {
    uint32_t parent = Tree::kNone;
    uint32_t node = 0;
  };

  const Step* counted_step(int64_t time) {
    const Step* step = cursor_->open_at(time);
    return step != nullptr && step->counted() ? step : nullptr;
  }

  [[nodiscard]] Tree::Root key(const Step* step, bool async) const {
    return root_key(step != nullptr ? std::optional(view_.step_names()[step->name]) : std::nullopt,
                    part_.process, part_.chunk.tracks[track_].name, cursor_->own(), async);
  }

  [[gnu::always_inline]] uint32_t root(const Step* step) {
    const uint32_t name = step != nullptr ? step->name : kOutside;
    if (root_ == Tree::kNone || name != root_name_) [[unlikely]] {
      find_root(step, name);
    }
    return root_;
  }

  [[gnu::noinline]] void find_root(const Step* step, uint32_t name) {
    const auto [entry, added] = roots_.try_emplace((uint64_t{track_} << 32) | name);
    const bool task = part_.chunk.tracks[track_].kind != format::TrackKind::thread;
    if (added) entry->second = tree_.root(key(step, task && !cursor_->own()));
    root_ = entry->second;
    root_name_ = name;
  }

  [[gnu::always_inline]] uint32_t child(uint32_t parent, uint32_t site) {
    Child& last = last_child_[site];
    if (last.parent != parent) [[unlikely]] {
      const format::Site& named = part_.chunk.sites[site];
      last = {parent, tree_.child(parent, named.name, named.cat)};
    }
    return last.node;
  }

  [[gnu::always_inline]] void add(uint32_t index, uint32_t site, int64_t duration, bool closed) {
    Tree::Node& node = tree_[index];
    node.total = format::wrapping_add(node.total, duration);
    if (!closed) return;
    node.durations.add(duration);
    node.flops += part_.chunk.sites[site].flops;
    node.bytes += part_.chunk.sites[site].bytes;
  }

  [[gnu::noinline]] void add_nested_steps(const Frame& frame, int64_t end) {
    read::for_each_piece(cursor_->timeline(), {frame.start, end},
                         [&](const Step& step, int64_t from, int64_t until) {
                           if (step.finished && step.stretch != frame.context) {
                             tree_[frame.node].nested += until - from;
                           }
                         });
  }

  Tree& tree_;
  const RankView& view_;
  RankView::OpenPart& part_;
  std::vector<Child> last_child_;  // by site
  std::unordered_map<uint64_t, uint32_t> roots_;
  read::StepCursor* cursor_ = nullptr;
  uint32_t track_ = 0;
  uint32_t root_ = Tree::kNone;
  uint32_t root_name_ = kOutside;
};

struct StepTimes {
  int64_t total = 0;
  int64_t innermost = 0;
};

std::map<uint32_t, StepTimes> times_by_name(const RankView::TrackSteps& track) {
  std::map<uint32_t, StepTimes> times;
  auto last = times.end();
  const auto of = [&](const Step& step) -> StepTimes& {
    if (last == times.end() || last->first != step.name) last = times.try_emplace(step.name).first;
    return last->second;
  };
  for (const Step& step : track.steps) {
    if (step.counted()) of(step).total += step.duration();
  }
  read::for_each_piece(track.timeline, format::Range::all(),
                       [&](const Step& step, int64_t from, int64_t until) {
                         if (step.counted()) of(step).innermost += until - from;
                       });
  return times;
}

}  // namespace

void add_scopes(Tree& tree, const RankView& view, RankView::OpenPart& part) {
  ScopeAdder adder(tree, view, part);
  format::replay_scopes(part.chunk, part.last, adder);
  part.chunk.for_each_span(part.last, [&](const format::Span& span) { adder.add_span(span); });
}

void add_steps(Tree& tree, const RankView& view) {
  std::map<std::string_view, int64_t> rank_totals;
  for (const RankView::TrackSteps& track : view.tracks()) {
    for (const auto& [name, times] : times_by_name(track)) {
      const std::string_view step_name = view.step_names()[name];
      Tree::Node& root =
          tree[tree.root(root_key(step_name, *view.processes()[track.process],
                                  view.thread_of(track.process, track.track), true, false))];
      root.total += times.total;
      root.nested += times.total - times.innermost;
      root.makes_steps = true;
      rank_totals[step_name] += times.total;
    }
  }
  for (const auto& [key, node] : tree.roots()) {
    if (key.step_name && !tree[node].makes_steps) tree[node].total = rank_totals[*key.step_name];
  }
}

}  // namespace stepscope::analyze
