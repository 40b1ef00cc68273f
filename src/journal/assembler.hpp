#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "format/chunk_builder.hpp"
#include "journal/entries.hpp"

namespace stepscope::journal {

inline constexpr size_t kMaxDepth = 16384;
inline constexpr size_t kMaxOpen = 65536;  // steps and spans, in one process

// Pairs begins with ends, track by track, and hands the results to a chunk. Whatever order they
// come in, what it writes is well nested and never goes back in time on a track.
class Assembler {
 public:
  struct Frame : format::OpenScope {
    uint32_t key = 0;
  };

  struct OpenStep {
    uint32_t key = 0;
    bool marked = false;
    std::string name;
    int64_t number = 0;
    int64_t start = 0;
    int64_t gap = format::kUnknown;
    int64_t last_inner_end = format::kUnknown;
  };

  struct Track {
    uint64_t id = 0;
    uint64_t thread = 0;
    uint64_t inherits = 0;
    uint64_t tid = 0;
    std::string name;
    bool has_steps = false;
    bool exited = false;
    int64_t last_time = 0;
    int64_t last_content = 0;  // the latest thing that belongs to a step
    int64_t last_step_end = format::kUnknown;
    int64_t last_outer_end = format::kUnknown;
    uint64_t excess_depth = 0;
    std::vector<Frame> scopes;
    std::vector<OpenStep> steps;
    std::unordered_multimap<uint64_t, format::Span> spans;
    std::vector<format::OpenScope> carried;  // `scopes` as the chunk began
    uint32_t row = kNoRow;

    [[nodiscard]] bool idle() const { return scopes.empty() && steps.empty() && spans.empty(); }
  };

  explicit Assembler(int64_t recording_start = 0) : recording_start_(recording_start) {}

  // Between chunks all state is a string of bytes: restore() begins a chunk from what save() gave.
  void save(format::ByteWriter& out) const;
  void restore(format::ByteReader& in, int64_t base);
  std::string_view finish(uint64_t sequence, const format::Status& status);

  format::ChunkBuilder& chunk() { return chunk_; }
  [[nodiscard]] bool changed() const { return changed_ || chunk_.has_data(); }
  [[nodiscard]] uint64_t dropped() const { return dropped_; }
  [[nodiscard]] int64_t last_time() const;

  Track& track(uint64_t id);
  Track* find_track(uint64_t id);

  [[gnu::always_inline]] void begin_scope(Track& track, uint32_t site, uint32_t key, int64_t time) {
    if (track.scopes.size() >= kMaxDepth) [[unlikely]] {
      ++track.excess_depth;
      ++dropped_;
      return;
    }
    time = track.last_content = advance(track, time);
    track.scopes.push_back({{.site = site, .id = next_scope_id_, .start = time}, key});
    next_scope_id_ += format::edge::kIdStride;
    chunk_.edges().begin(row(track), site, time);
  }

  [[gnu::always_inline]] void end_scope(Track& track, uint32_t key, int64_t time) {
    time = advance(track, time);
    if (track.scopes.empty() || track.scopes.back().key != key || track.excess_depth > 0)
        [[unlikely]] {
      end_any_scope(track, key, time);
      return;
    }
    close_innermost(track, time);
  }

  // These three take ends from other threads too, and return whether they found the begin.
  bool end_any_scope(Track& track, uint32_t key, int64_t time);
  bool end_span(Track& track, uint32_t key, int64_t time, bool abandoned);
  bool end_step(Track& track, uint32_t key, int64_t time, int64_t number, bool withdrawn,
                std::span<const NamedValue> counters);

  void begin_span(Track& track, uint32_t site, uint32_t key, int64_t time);
  void begin_step(Track& track, OpenStep step, unsigned flags);
  static void renumber_step(Track& track, uint32_t key, int64_t number);
  void add_value(Track& track, const NamedValue& value, int64_t time);
  void add_event(Track& track, std::string_view name, std::string_view args, int64_t time);

  void end_thread(uint64_t thread);
  void end_recording(int64_t time);

 private:
  static constexpr uint32_t kNoRow = UINT32_MAX;

  static int64_t advance(Track& track, int64_t time) {
    return track.last_time = std::max(track.last_time, time);
  }

  uint32_t row(Track& track) {
    if (track.row == kNoRow) [[unlikely]] {
      track.row = chunk_.add_track({});
    }
    return track.row;
  }

  [[gnu::always_inline]] static void pop(Track& track, int64_t time) {
    const int64_t duration = time - track.scopes.back().start;
    track.scopes.pop_back();
    if (!track.scopes.empty()) track.scopes.back().child_ns += duration;
  }

  [[gnu::always_inline]] void close_innermost(Track& track, int64_t time) {
    chunk_.edges().end(row(track), track.scopes.back().site, time);
    pop(track, time);
  }

  void detach_innermost(Track& track, int64_t time);
  bool close_span(Track& track, uint64_t key, int64_t time, bool abandoned);
  void settle_marked_steps(Track& track, int64_t time);
  format::Step step_row(Track& track, const OpenStep& step, int64_t end);
  void save_track(format::ByteWriter& out, const Track& track) const;
  void restore_track(format::ByteReader& in);

  format::ChunkBuilder chunk_;
  std::unordered_map<uint64_t, Track> tracks_;
  int64_t recording_start_;
  uint64_t next_scope_id_ = 2;
  uint64_t next_span_id_ = 1;
  uint64_t dropped_ = 0;
  size_t open_ = 0;
  bool changed_ = false;  // something has opened or was withdrawn, which adds no row
};

}  // namespace stepscope::journal
