#include "watch/line_profile.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace stepscope::watch {
namespace {

using format::Frame;
using Frames = std::vector<Frame>;

// Sums are stored ever less often, so a kill loses a small part of the run's and disk barely grows.
constexpr int64_t kShortestSum = 1'000'000'000;
constexpr int64_t kLongestSum = 600 * kShortestSum;
constexpr int64_t kSumsPerAge = 32;
constexpr size_t kMostSums = 512;
constexpr size_t kMostDescribed = 1024;
constexpr size_t kMostOwnFrames = 16;

bool is_import(const Frame& frame) { return frame.file.starts_with("<frozen importlib"); }

// What a reader of the calling line would not know of.
bool is_plumbing(const Frame& frame) {
  constexpr std::array<std::string_view, 8> kWrappers{"wrapper",    "wrapped",          "inner",
                                                      "fn",         "decorate_context", "wrap_func",
                                                      "wrapped_fn", "__call__"};
  const std::string_view name = frame.function;
  return name.starts_with('<') || (name.starts_with('_') && !name.ends_with("__")) ||
         std::ranges::count(kWrappers, name) > 0 ||
         frame.file.find("/stepscope/") != std::string_view::npos;
}

}  // namespace

int64_t time_to_sum(int64_t age) {
  return std::clamp(age / kSumsPerAge, kShortestSum, kLongestSum);
}

void keep_profiled_frames(Frames& frames) {
  // Libraries make code at run time too, under the name that `python -c` has.
  const bool is_command = !frames.empty() && frames.back().file == "<string>";
  const auto is_own = [&](const Frame& frame) {
    return frame.owner == Frame::Owner::user && (is_command || frame.file != "<string>");
  };
  auto line = std::ranges::find_if(frames, is_own);
  const auto import = std::ranges::find_if(frames.begin(), line, is_import);
  Frames kept;
  if (import != line) {
    kept.push_back({"<frozen importlib>", "import", 0, Frame::Owner::platform});
  } else {
    if (line == frames.end() || line->encloses_loop) {
      const auto package =
          std::ranges::find(frames.begin(), line, Frame::Owner::package, &Frame::owner);
      if (package != line) line = package;
    }
    const auto call =
        std::find_if_not(std::make_reverse_iterator(line), frames.rend(), is_plumbing);
    if (line != frames.begin()) kept.push_back(frames.front());
    if (call != frames.rend() && &*call != frames.data()) kept.push_back(*call);
    for (Frame& frame : kept) frame.line = 0;  // which would only multiply the sums
  }
  if (line != frames.end()) kept.push_back(*line++);
  for (; line != frames.end() && kept.size() < kMostOwnFrames; ++line) {
    if (is_own(*line)) kept.push_back(*line);
  }
  frames = std::move(kept);
}

LineProfile::LineProfile(StackSource& source, std::span<const Pulse> pulses, uintptr_t main_thread,
                         Store store, int64_t now)
    : source_(source),
      pulses_(pulses),
      main_thread_(main_thread),
      store_(std::move(store)),
      started_(now),
      last_tick_(now),
      flushed_(now),
      random_(static_cast<uint32_t>(now)) {}

void LineProfile::tick(const std::function<int64_t()>& clock) {
  const int64_t now = clock();
  const int64_t duration = now - std::exchange(last_tick_, now);
  bool has_main = main_thread_ == 0;
  for (const Pulse& pulse : pulses_) {
    const uintptr_t handle = pulse.thread.load(std::memory_order_relaxed);
    if (handle == 0) continue;
    has_main = has_main || handle == main_thread_;
    sample(handle, {pulse.track.load(std::memory_order_relaxed), handle == main_thread_}, duration,
           clock);
  }
  if (!has_main) sample(main_thread_, {.is_main = true}, duration, clock);
  if (now - flushed_ >= time_to_sum(now - started_)) flush();
}

void LineProfile::sample(uintptr_t handle, Thread thread, int64_t duration,
                         const std::function<int64_t()>& clock) {
  const int64_t before = clock();
  if (duration <= 0 || !(source_.read(handle, positions_) || source_.read(handle, positions_)))
    return;
  const int64_t time = before + (clock() - before) / 2;
  if (described_.size() >= kMostDescribed) described_.clear();
  Sum*& sum = described_[{thread, positions_}];
  if (sum == nullptr) sum = &sum_of(thread);
  sum->duration += duration;
  if (std::uniform_int_distribution<int64_t>(1, sum->duration)(random_) <= duration)
    sum->time = time;
}

LineProfile::Sum& LineProfile::sum_of(Thread thread) {
  std::pair key(thread, source_.describe(positions_));
  Frames& frames = key.second;
  keep_profiled_frames(frames);
  for (size_t most = kMostSums; !frames.empty(); most *= 2) {
    if (const auto known = sums_.find(key); known != sums_.end()) return known->second;
    if (sums_.size() < most) break;
    // With so many, only the line is kept, and then nothing.
    const auto line = std::ranges::find_if(frames, &Frame::line);
    frames = most == kMostSums && line != frames.end() ? Frames{*line} : Frames();
  }
  for (Frame& frame : frames) {
    frame.file = *texts_.emplace(frame.file).first;
    frame.function = *texts_.emplace(frame.function).first;
  }
  return sums_[std::move(key)];
}

void LineProfile::flush() {
  for (const auto& [key, sum] : sums_) {
    store_({.kind = format::StackKind::profile,
            .track = key.first.track,
            .thread = key.first.is_main ? format::kMainThread : "",
            .time = sum.time,
            .duration = sum.duration,
            .frames = key.second});
  }
  described_.clear();
  sums_.clear();
  texts_.clear();
  flushed_ = last_tick_;
}

}  // namespace stepscope::watch
