#include "watch/stack_keeper.hpp"

#include <algorithm>
#include <utility>

namespace stepscope::watch {
namespace {

using format::StackKind;

constexpr int64_t kSecond = 1'000'000'000;
constexpr size_t kMostRuns = 512;
constexpr int64_t kShortestAbsence = 10'000'000;

// When all stacks are first stored, and then each time that the silence has doubled.
constexpr int64_t kShortestSilence = 2 * kSecond;
constexpr int64_t kSilenceBeforeSteps = 10 * kSecond;
constexpr int64_t kSilentTurns = 5;

}  // namespace

void keep_telling_frames(std::vector<format::Frame>& frames) {
  std::array room{16, 3, 0};
  size_t kept = 0;
  for (const format::Frame& frame : frames) {
    if (room.at(static_cast<size_t>(frame.owner))-- > 0 || kept == 0) frames[kept++] = frame;
  }
  frames.resize(kept);
}

StackKeeper::StackKeeper(StackSource& source, std::span<Pulse, kMostThreads> pulses, Store store,
                         int64_t now)
    : source_(source), pulses_(pulses), store_(std::move(store)), started_(now), last_tick_(now) {}

// The emptier it is, the further above the ordinary a claim must be. So a loop whose turns are
// often a little late cannot use up what a rare stall needs.
bool StackKeeper::Allowance::take(size_t rows, int64_t lateness) {
  const auto claim = static_cast<double>(lateness);
  ordinary += (std::min(claim, 4 * ordinary + Pulse::kMargin) - ordinary) / 32;
  if (left <= most * ordinary / (ordinary + 4 * claim)) return false;
  left -= static_cast<double>(rows);
  return true;
}

void StackKeeper::tick(int64_t now, int64_t asked_for) {
  for (Allowance* allowance : {&late_rows_, &usual_rows_, &absences_, &dumps_}) {
    const double seconds = static_cast<double>(now - last_tick_) / kSecond;
    allowance->left = std::min(allowance->left + allowance->per_second * seconds, allowance->most);
  }
  if (const int64_t absence = now - asked_for;
      absence > kShortestAbsence && absences_.take(1, absence)) {
    store_({.kind = StackKind::absence, .time = now, .duration = absence});
  }
  for (size_t index = 0; index < kMostThreads; ++index) watch(pulses_[index], watched_[index], now);
  dump_if_stuck(now);
  last_tick_ = now;
}

void StackKeeper::skip(int64_t now) {
  for (Watched& watched : watched_) watched.sampled = now;
  last_tick_ = now;
}

void StackKeeper::flush() {
  for (Watched& watched : watched_) store_runs(watched);
}

void StackKeeper::watch(const Pulse& pulse, Watched& watched, int64_t now) {
  const uintptr_t thread = pulse.thread.load(std::memory_order_relaxed);
  const int64_t start = thread != 0 ? pulse.turn_start.load(std::memory_order_acquire) : 0;
  if (start != watched.turn_start) {
    store_runs(watched);
    watched.turn_start = start;
    watched.sampled = watched.stored = std::max(start, last_tick_);
    watched.track = pulse.track.load(std::memory_order_relaxed);
    watched.overdue = 0;
  }
  const int64_t age = now - start;
  watched.usual = pulse.usual.load(std::memory_order_relaxed);
  const int64_t overdue = age - watched.usual;
  // A loop of short steps is never read, and a thread that has stopped ever less often.
  if (start == 0 || age < Pulse::kMargin || now - watched.sampled < overdue / 64) return;
  watched.overdue = overdue;

  const int64_t duration = now - std::exchange(watched.sampled, now);
  if (!read(thread, 2) || pulse.turn_start.load(std::memory_order_acquire) != start) return;
  if (watched.runs.empty() || watched.runs.back().positions != positions_) {
    watched.runs.push_back({positions_});
  }
  watched.runs.back().time = now;
  watched.runs.back().duration += duration;
  if (watched.runs.size() >= kMostRuns || (watched.is_late() && now - watched.stored > kSecond)) {
    watched.stored = now;
    store_runs(watched);
  }
}

// All or none, as a part of a turn would misplace its time.
void StackKeeper::store_runs(Watched& watched) {
  // The rows of a long turn count for more, so that the disk that a step takes is bounded too.
  const size_t rows = watched.runs.size() *
                      static_cast<size_t>(std::clamp<int64_t>(10 * watched.usual / kSecond, 1, 10));
  if (rows == 0) return;
  if (watched.is_late() ? late_rows_.take(rows, watched.overdue) : usual_rows_.take(rows, 1)) {
    for (const Run& run : watched.runs) {
      format::Stack stack{.track = watched.track,
                          .time = run.time,
                          .duration = run.duration,
                          .frames = source_.describe(run.positions)};
      keep_telling_frames(stack.frames);
      store_(stack);
    }
  }
  watched.runs.clear();
}

std::optional<int64_t> StackKeeper::silent_since(int64_t now) const {
  int64_t last_beat = started_;
  int64_t patience = kSilenceBeforeSteps;
  for (const Pulse& pulse : pulses_) {
    if (pulse.thread == 0 || pulse.turn_start <= last_beat) continue;
    last_beat = pulse.turn_start;
    patience = std::max(kShortestSilence, kSilentTurns * pulse.usual);
  }
  return now - last_beat < patience ? std::nullopt : std::optional(last_beat);
}

void StackKeeper::dump_if_stuck(int64_t now) {
  const int64_t last_beat = silent_since(now).value_or(now);
  if (last_beat == now || now - last_beat < 2 * (dumped_ - last_beat)) return;
  dumped_ = now;
  const std::vector<StackSource::Thread> threads = source_.threads();
  if (!dumps_.take(threads.size(), now - last_beat)) return;  // as a server is often silent
  for (const StackSource::Thread& thread : threads) {
    if (!read(thread.handle, 20)) continue;
    const auto pulse = std::ranges::find(pulses_, thread.handle,
                                         [](const Pulse& each) { return each.thread.load(); });
    store_({.kind = StackKind::dump,
            .track = pulse != pulses_.end() ? pulse->track.load() : 0,
            .thread = thread.name,
            .time = now,
            .frames = source_.describe(positions_)});
  }
}

bool StackKeeper::read(uintptr_t thread, int tries) {
  while (tries-- > 0) {
    if (source_.read(thread, positions_)) return true;
  }
  return false;
}

}  // namespace stepscope::watch
