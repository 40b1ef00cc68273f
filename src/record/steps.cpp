#include "record/steps.hpp"

#include <numeric>

#include "journal/assembler.hpp"

namespace stepscope::record {
namespace {

using journal::StepFlags;

// Past this many, new names share one count, so names made per step cost no memory.
constexpr size_t kMaxNames = 1024;

}  // namespace

Steps::Name& Steps::state_of(std::string_view name) {
  if (const auto found = names_.find(name); found != names_.end()) return found->second;
  return names_.size() < kMaxNames ? names_[std::string(name)] : other_names_;
}

// For a step that never was, such as the one after the last mark.
void Steps::give_back_number(const Open& step) {
  --step.state->begun;
  if (step.state->next == format::wrapping_add(step.number, 1)) step.state->next = step.number;
}

Steps::OpenStep Steps::innermost(uint64_t track, std::string_view name) {
  const auto found = std::find_if(open_.rbegin(), open_.rend(), [&](const Open& step) {
    return journal::track_of(step.token) == track && (name.empty() || step.name == name);
  });
  return found == open_.rend() ? open_.end() : std::next(found).base();
}

int64_t Steps::next_number(std::string_view name, const Name& state) {
  auto requested = requested_numbers_.find(name);
  if (requested == requested_numbers_.end()) requested = requested_numbers_.find("");
  if (requested == requested_numbers_.end()) return state.next;
  return requested_numbers_.extract(requested).mapped();
}

uint64_t Steps::open(Producer& producer, std::string_view name, Number number, unsigned flags,
                     Instant time) {
  if (open_.size() >= journal::kMaxOpen) {
    ++producer.shared().journal.header().dropped;
    return 0;
  }
  Name& state = state_of(name);
  Open step{.name = std::string(name),
            .state = &state,
            .number = number.value_or(next_number(name, state)),
            .start = time.monotonic,
            .marked = (flags & StepFlags::kMarked) != 0};
  state.next = format::wrapping_add(step.number, 1);
  const bool dated_back = (flags & (StepFlags::kFromStart | StepFlags::kTakesOver)) != 0;
  const bool in_turn = state.begun++ % scopes_every_ == 0;
  step.thinned = dated_back ? leaving_out_scopes() : !in_turn;
  if (step.thinned) flags |= StepFlags::kThinned;
  step.token = producer.begin_step(name, step.number, flags, time.ticks, time.earlier());
  if (step.token == 0) return 0;
  open_.push_back(std::move(step));
  decide_on_scopes();
  return open_.back().token;
}

void Steps::keep_scopes_every(int64_t steps) {
  const std::scoped_lock lock(mutex);
  scopes_every_ = steps;
}

// Scopes are recorded between steps, and while any step that keeps them may own them. Which of two
// marked steps does is known only once one has ended.
void Steps::decide_on_scopes() const {
  if (scopes_every_ == 1) return;
  bool wanted = open_.empty();
  for (auto step = open_.begin(); !wanted && step != open_.end(); ++step) {
    wanted = !step->thinned && std::none_of(step + 1, open_.end(), [&](const Open& inner) {
      return !inner.marked && journal::track_of(inner.token) == journal::track_of(step->token);
    });
  }
  site_limit.store(wanted ? journal::kMaxSite : 0, std::memory_order_relaxed);
}

void Steps::close(Producer& producer, OpenStep step, bool withdrawn, Instant time) {
  Name& state = *step->state;
  std::span<const journal::NamedValue> counters;
  if (!withdrawn) {
    const int64_t duration = time.monotonic - step->start;
    if (counters_ && !time.dated_back) {
      counters = counters_->after_step(time.monotonic, state.recent.is_unusually_slow(duration),
                                       producer.shared().bytes_written);
      last_resident.store(counters_->rss_bytes().value_or(0), std::memory_order_relaxed);
    }
    state.recent.add({.start = step->start, .duration = duration});
    state.last_finished = step->number;
    state.last_end = time;
  } else {
    give_back_number(*step);
  }
  producer.end_step(step->token, step->number, withdrawn, time.ticks, counters, time.earlier());
  open_.erase(step);
  decide_on_scopes();
}

void Steps::take_over(Producer& producer) {
  if (program_marks) return;
  program_marks = true;
  while (!open_.empty() && open_.back().inferred) {
    close(producer, std::prev(open_.end()), true, now(producer));
  }
}

uint64_t Steps::begin_inferred(Producer& producer, std::string_view name, Number number,
                               Time dated_back) {
  const std::scoped_lock lock(mutex);
  if (program_marks) return 0;
  if (!counters_) counters_.emplace(producer.shared().bytes_written);
  const uint64_t token = open(producer, name, number, 0, now(producer, dated_back));
  if (token != 0) open_.back().inferred = true;
  return token;
}

uint64_t Steps::begin(Producer& producer, std::string_view name, Number number) {
  const std::scoped_lock lock(mutex);
  take_over(producer);
  if (!counters_) counters_.emplace(producer.shared().bytes_written);
  // Steps of one name never nest, or their time would count twice.
  if (const auto earlier = innermost(producer.track(), name); earlier != open_.end()) {
    close(producer, earlier, earlier->marked, now(producer));
  }
  return open(producer, name, number, 0, now(producer));
}

std::string Steps::end(Producer& producer, uint64_t token, bool withdrawn, Time dated_back) {
  const Instant time = now(producer, dated_back);
  const std::scoped_lock lock(mutex);
  const auto step = std::ranges::find(open_, token, &Open::token);
  if (step == open_.end()) return "";
  std::string name = std::move(step->name);
  close(producer, step, withdrawn, time);
  return name;
}

void Steps::mark(Producer& producer, std::string_view name, Number number) {
  const Instant time = now(producer);
  const std::scoped_lock lock(mutex);
  take_over(producer);
  auto step = innermost(producer.track(), name);
  if (step == open_.end()) {
    const Name& state = state_of(name);
    const int64_t started = producer.shared().started;
    const bool first = state.last_end.monotonic < started;
    const unsigned flags =
        StepFlags::kMarked |
        (first ? StepFlags::kFromStart : StepFlags::kChained | StepFlags::kTakesOver);
    const Instant start = first ? Instant{time.ticks, started} : state.last_end;
    if (open(producer, name, number, flags, start) == 0) return;
    step = std::prev(open_.end());
  }
  if (number) {
    step->number = *number;
    step->state->next = format::wrapping_add(*number, 1);
  }
  close(producer, step, false, time);
  if (!counters_) counters_.emplace(producer.shared().bytes_written);
  open(producer, name, std::nullopt, StepFlags::kMarked | StepFlags::kChained, time);
}

void Steps::set_number(Producer* producer, std::string_view name, int64_t number) {
  const std::scoped_lock lock(mutex);
  const auto step = producer == nullptr ? open_.end() : innermost(producer->track(), name);
  if (producer != nullptr && step != open_.end()) {
    step->number = number;
    step->state->next = format::wrapping_add(number, 1);
    producer->renumber_step(step->token, number);
    return;
  }
  if (requested_numbers_.size() >= kMaxNames) requested_numbers_.clear();
  requested_numbers_[std::string(name)] = number;
}

Steps::Number Steps::open_number(const Producer& producer, std::string_view name) {
  const std::scoped_lock lock(mutex);
  const auto step = innermost(producer.track(), name);
  return step == open_.end() ? Number() : step->number;
}

Steps::Summary Steps::summary() {
  const std::scoped_lock lock(mutex);
  Summary summary;
  for (const auto& [name, state] : names_) {
    std::vector<double> milliseconds;
    format::Range covered;
    for (const auto& [start, duration] : state.recent.steps()) {
      milliseconds.push_back(static_cast<double>(duration) / 1e6);
      covered.include(start);
      covered.include(start + duration);
    }
    if (milliseconds.empty()) continue;
    std::ranges::sort(milliseconds);
    const auto count = static_cast<double>(milliseconds.size());
    const auto seconds =
        static_cast<double>(std::max<int64_t>(covered.high - covered.low, 1)) / 1e9;
    summary.insert(summary.end(),
                   {{name + "/step", static_cast<double>(state.last_finished)},
                    {name + "/count", static_cast<double>(state.recent.count())},
                    {name + "/mean_ms",
                     std::accumulate(milliseconds.begin(), milliseconds.end(), 0.0) / count},
                    {name + "/p50_ms", milliseconds[(milliseconds.size() - 1) / 2]},
                    {name + "/max_ms", milliseconds.back()},
                    {name + "/steps_per_second", count / seconds}});
  }
  if (last_resident != 0) summary.emplace_back("rss_bytes", static_cast<double>(last_resident));
  return summary;
}

void Steps::forget_marks(uint64_t track) {
  const std::scoped_lock lock(mutex);
  std::erase_if(open_, [&](const Open& step) {
    const bool left_over = step.marked && journal::track_of(step.token) == track;
    if (left_over) give_back_number(step);
    return left_over;
  });
  decide_on_scopes();
}

void Steps::forget_open_steps() {
  const std::scoped_lock lock(mutex);
  for (const Open& step : open_) {
    if (step.marked) give_back_number(step);
  }
  open_.clear();
  decide_on_scopes();
  counters_.reset();
  program_marks = false;
}

void Steps::forget_numbers() {
  const std::scoped_lock lock(mutex);
  open_.clear();
  names_.clear();
  other_names_ = {};
  last_resident = 0;
}

}  // namespace stepscope::record
