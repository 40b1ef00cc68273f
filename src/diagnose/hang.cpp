// A loop that has stopped, and neither ended nor gone idle.
#include <utility>

#include "diagnose/blame.hpp"
#include "diagnose/detectors.hpp"
#include "diagnose/growth.hpp"

namespace stepscope::diagnose {
namespace {

using format::Stack;
using read::State;
using read::Step;

struct Scene {
  const read::Process& process;
  const ProcessFacts& facts;
  const Step* last = nullptr;  // the one that began last
  const Step* open = nullptr;  // the innermost that it stopped in
  std::vector<const OpenScope*> scopes;
  std::vector<const Stack*> stacks;  // the last dump, the loop's thread first
  bool trains = false;
  double patience = limit::kShortestHangWithNoSteps;

  [[nodiscard]] int64_t since() const {
    if (last == nullptr) return scopes.empty() ? process.start : scopes.back()->start;
    return last == open ? last->start : last->end;
  }

  // An error has since taken it out of the collective that it was in.
  [[nodiscard]] bool gave_up_collective() const {
    const auto raised = process.time("collective_error_ns");
    return raised && static_cast<double>(*raised - since()) > patience;
  }

  // Of the loop's thread, where its stack and the loop's lines are known.
  [[nodiscard]] std::optional<InLoop> position() const {
    const Stack* place = facts.loop_place(last->track, process.ending.last_seen);
    if (stacks.empty() || place == nullptr || stacks.front()->track != last->track) return {};
    return position_in_loop(*stacks.front(), *place);
  }
};

void find_steps(const read::RankView& view, Scene& scene) {
  const read::Ending& ending = scene.process.ending;
  for (const auto& track : view.tracks()) {
    if (view.processes()[track.process] != &scene.process) continue;
    if (scene.last == nullptr || track.steps.back().start > scene.last->start) {
      scene.last = &track.steps.back();
      scene.open = nullptr;
      for (const Step& step : track.steps) {
        // An exception ends the step that it interrupts.
        const bool unwound = ending.state != State::running && ending.state != State::killed &&
                             ending.last_seen - step.end < limit::kUnwinding && &step == scene.last;
        if (!step.finished || unwound) scene.open = &step;
      }
    }
  }
}

void set_patience(const RankFacts& rank, Scene& scene) {
  bool any = false;
  for (const Loop& loop : rank.loops) {
    if (loop.process != &scene.process) continue;
    scene.trains = scene.trains || loop.trains();
    Times totals = loop.wall().totals();
    if (loop.steps.back() == scene.open) totals.pop_back();
    if (totals.empty()) continue;
    if (!std::exchange(any, true)) scene.patience = limit::kShortestHang;
    const auto later = std::span(totals).subspan(totals.size() > 1 ? 1 : 0);
    scene.patience = std::max({scene.patience, limit::kHangInSteps * median(later),
                               limit::kHangInLongestSteps * std::ranges::max(later)});
    // The host may be waiting for all that it has queued.
    if (loop.by_wall) scene.patience += std::ranges::max(loop.by_wall->lag);
  }
}

void find_stacks(Scene& scene) {
  for (const Stack& stack : scene.facts.stacks) {
    if (stack.kind != format::StackKind::dump || stack.time < scene.since()) continue;
    if (!scene.stacks.empty() && stack.time != scene.stacks.front()->time) scene.stacks.clear();
    const bool is_ours = !stack.frames.empty() &&
                         stack.frames.back().file.find("/stepscope/_") != std::string_view::npos &&
                         stack.track == 0;
    if (!is_ours) scene.stacks.push_back(&stack);
  }
  std::ranges::stable_partition(scene.stacks, [&](const Stack* stack) {
    return scene.last != nullptr && stack->track == scene.last->track;
  });
}

bool is_stuck(const Scene& scene) {
  const auto inside = [&](Role role) {
    return std::ranges::count(scene.scopes, role, &OpenScope::role) > 0;
  };
  if (inside(Role::idle) || (inside(Role::compile) && scene.process.ending.state == State::running))
    return false;
  if (inside(Role::collective) || inside(Role::checkpoint) || scene.gave_up_collective())
    return true;
  if (scene.last == nullptr) return false;
  if (!scene.scopes.empty() && scene.scopes.back()->start >= scene.last->start &&
      scene.open != nullptr)
    return true;

  // A mark or an inferred step stays open after its loop has ended.
  const std::string_view rule = scene.process.text("step_rule");
  const bool surely_open =
      scene.open != nullptr && !scene.open->marked && (rule.empty() || rule == "marks");
  const auto position = scene.position();
  if (!position) return surely_open;
  const format::Frame* frame = telling_frame(*scene.stacks.front());
  if (surely_open)
    return position != InLoop::outside ||
           (frame != nullptr && frame->owner == format::Frame::Owner::user);
  // A server waits for its next request before the step.
  return position == InLoop::after_step ? scene.trains || scene.open == nullptr
                                        : position == InLoop::before_step && scene.trains;
}

// The loop only waits for them, so one that is amid a batch is where it hangs.
void add_workers(const Scene& scene, Finding& finding) {
  std::vector<const Stack*> dumps;
  for (const Stack& stack : scene.facts.stacks) {
    if (stack.kind != format::StackKind::worker_dump || stack.time < scene.since()) continue;
    if (!dumps.empty() && stack.time != dumps.front()->time) dumps.clear();
    dumps.push_back(&stack);
  }
  std::ranges::stable_sort(dumps, std::greater(), &Stack::duration);
  auto place = finding.stacks.begin();
  for (const Stack* dump : dumps) {
    if (dump->duration == 0) place = finding.stacks.end();
    place =
        finding.stacks.insert(place, {std::string(dump->thread), describe(*dump, scene.process)}) +
        1;
  }
  const auto used = last_of(scene.facts.counter("shm_used_bytes"), format::kHighest);
  const auto size = last_of(scene.facts.counter("shm_size_bytes"), format::kHighest);
  if (used && size && *used > limit::kFullSharedMemory * *size)
    finding.note_whole("full_shm_bytes", *size);
  if (dumps.empty() || dumps[0]->duration == 0 || dumps[0]->frames.empty()) return;
  finding.note("worker", std::string(dumps[0]->thread));
  finding.where = spell_frame(*telling_frame(*dumps[0]), scene.process.text("cwd"));
}

Finding describe_hang(const read::RankView& view, const Scene& scene) {
  Finding finding{.kind = Kind::hang, .cost = scene.process.ending.last_seen - scene.since()};
  finding.note("state", std::string(name_of(scene.process.ending.state)));
  finding.note_whole("patience_ns", scene.patience);
  if (const Step* step = scene.open != nullptr ? scene.open : scene.last) {
    if (scene.position() == InLoop::outside) finding.note("outside_loop", int64_t{1});
    finding.step_name = view.step_names()[step->name];
    // The top of a loop's body belongs to the step that follows.
    const bool early = step != scene.open && scene.position() == InLoop::before_step;
    const int64_t number = format::wrapping_add(step->number, early ? 1 : 0);
    finding.steps = {{number, number}};
    finding.note("position", step == scene.open ? "in" : early ? "before" : "after");
  }
  for (const OpenScope* scope : scene.scopes) {
    if (scene.last != nullptr &&
        scope->start < (scene.open != nullptr ? scene.open : scene.last)->start)
      continue;
    finding.scope.append(finding.scope.empty() ? "" : "/").append(scope->name);
  }
  for (const Stack* stack : scene.stacks) {
    finding.stacks.push_back({std::string(stack->thread), describe(*stack, scene.process)});
  }
  if (const format::Frame* frame =
          scene.stacks.empty() ? nullptr : telling_frame(*scene.stacks.front())) {
    finding.where = spell_frame(*frame, scene.process.text("cwd"));
  }
  const Role role = !scene.scopes.empty()        ? scene.scopes.back()->role
                    : scene.gave_up_collective() ? Role::collective
                                                 : Role::scope;
  finding.explained = !finding.where.empty() || !finding.scope.empty();
  if (role == Role::collective || role == Role::data)
    finding.note("category", role == Role::data ? "data" : "collective");
  if (role == Role::data) add_workers(scene, finding);
  return finding;
}

}  // namespace

const Step* find_hang(const read::RankView& view, const RankFacts& rank, Findings& findings) {
  // The process that stepped last; workers only wait for it.
  const read::Process* chosen = view.processes().front();
  int64_t latest = format::kLowest;
  for (const auto& track : view.tracks()) {
    if (track.steps.back().start <= latest) continue;
    latest = track.steps.back().start;
    chosen = view.processes()[track.process];
  }
  const read::Ending& ending = chosen->ending;
  if ((ending.state == State::finished && ending.exit_code.value_or(0) == 0) || ending.cut_off ||
      !chosen->text("imported").empty())
    return nullptr;

  Scene scene{*chosen, rank.processes.at(chosen)};
  find_steps(view, scene);
  for (const OpenScope& scope : scene.facts.open_scopes) {
    if (scene.last == nullptr || scope.track == scene.last->track) scene.scopes.push_back(&scope);
  }
  set_patience(rank, scene);
  find_stacks(scene);
  if (static_cast<double>(ending.last_seen - scene.since()) < scene.patience || !is_stuck(scene))
    return nullptr;
  findings.push_back(describe_hang(view, scene));
  return scene.open;
}

}  // namespace stepscope::diagnose
