#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "format/chunk_builder.hpp"
#include "journal/entries.hpp"
#include "journal/layout.hpp"
#include "journal/timebase.hpp"

namespace stepscope::journal {

inline constexpr size_t kMaxDepth = 16384;
inline constexpr size_t kMaxOpen = 65536;  // steps, spans and late values, in one process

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
    bool thinned = false;
    std::string name;
    int64_t number = 0;
    int64_t start = 0;
    int64_t gap = format::kUnknown;
    int64_t last_inner_end = format::kUnknown;
  };

  // A value whose number is still on a device.
  struct LateValue {
    std::string series;  // as write_series() spells it
    int64_t time = 0;
  };

  struct Track {
    uint64_t id = 0;
    uint64_t thread = 0;
    uint64_t inherits = 0;
    uint64_t tid = 0;
    std::string name;
    bool has_steps = false;
    bool exited = false;
    int64_t first_time = format::kHighest;
    int64_t last_time = 0;
    int64_t last_content = 0;  // the latest thing that belongs to a step
    int64_t last_reading = 0;  // of a counter
    int64_t last_step_end = format::kUnknown;
    int64_t last_outer_end = format::kUnknown;
    uint64_t excess_depth = 0;
    std::vector<Frame> scopes;
    std::vector<OpenStep> steps;
    std::unordered_multimap<uint64_t, format::Span> spans;
    std::unordered_map<uint32_t, LateValue> late_values;
    std::vector<format::OpenScope> carried;  // `scopes` as the chunk began
    uint32_t row = kNoRow;

    [[nodiscard]] bool idle() const {
      return scopes.empty() && steps.empty() && spans.empty() && late_values.empty();
    }
  };

  explicit Assembler(int64_t recording_start = 0) : recording_start_(recording_start) {}

  // Between chunks all state is a string of bytes: restore() begins a chunk from what save() gave.
  void save(format::ByteWriter& out) const;
  void restore(format::ByteReader& in, int64_t base);
  std::string_view finish(uint64_t sequence, const format::Status& status, bool may_go_on = false);
  // In place of restore(), if the chunk goes on.
  void go_on() {
    chunk_.go_on();
    changed_ = false;
  }
  [[nodiscard]] int64_t recording_start() const { return recording_start_; }

  format::ChunkBuilder& chunk() { return chunk_; }
  [[nodiscard]] bool changed() const { return changed_ || chunk_.has_rows(); }
  [[nodiscard]] uint64_t dropped() const { return dropped_; }
  [[nodiscard]] int64_t last_time() const;

  Track& track(uint64_t id);
  Track* find_track(uint64_t id);

  // Takes as many of `words` as are well-nested edges of registered sites, and returns how many.
  // `sites` holds, for a registered site, this chunk's index + 1, or 0.
  size_t take_plain_edges(Track& track, std::span<const Word> words, const Timebase& timebase,
                          std::span<const uint32_t> sites);

  void begin_scope(Track& track, uint32_t site, uint32_t key, int64_t time,
                   const format::Ticket& ticket = {});

  // These five take calls from other threads too, and return whether they found the begin.
  bool end_scope(Track& track, uint32_t key, int64_t time);
  bool end_span(Track& track, uint32_t key, int64_t time, bool abandoned);
  bool end_step(Track& track, uint32_t key, int64_t time, int64_t number, bool withdrawn,
                std::span<const NamedValue> counters);
  bool mark_synced(const Track& track, uint32_t key, bool is_span);
  bool end_late_value(Track& track, uint32_t key, std::optional<double> value);

  void begin_span(Track& track, uint32_t site, uint32_t key, int64_t time,
                  const format::Ticket& ticket);
  void begin_late_value(Track& track, uint32_t key, std::string_view series, int64_t time);
  void begin_step(Track& track, OpenStep step, unsigned flags);
  static void renumber_step(Track& track, uint32_t key, int64_t number);
  void add_value(Track& track, uint32_t series, double value, int64_t time, bool is_counter);
  // The next reading of a counter keeps its own time.
  static void end_sample(Track& track) { track.last_reading = format::kUnknown; }
  void add_event(Track& track, std::string_view name, std::string_view args, int64_t time);

  void end_thread(uint64_t thread);
  void end_recording(int64_t time);
  void give_up_late_values();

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

  [[gnu::always_inline]] void push(Track& track, uint32_t site, uint32_t key, int64_t time) {
    Frame& frame = track.scopes.emplace_back();
    frame.site = site;
    frame.id = next_scope_id_;
    frame.start = track.last_content = time;
    frame.key = key;
    next_scope_id_ += format::edge::kIdStride;
  }

  void detach_innermost(Track& track, int64_t time);
  bool close_span(Track& track, uint64_t key, int64_t time, bool abandoned);
  void settle_marked_steps(Track& track, int64_t time);
  format::Step step_row(Track& track, const OpenStep& step, int64_t end);
  void finish_tickets();
  void save_track(format::ByteWriter& out, const Track& track) const;
  void restore_track(format::ByteReader& in);

  format::ChunkBuilder chunk_;
  std::unordered_map<uint64_t, Track> tracks_;
  std::map<uint64_t, format::Ticket>
      tickets_;  // by id, of the scopes open at any time in the chunk
  int64_t recording_start_;
  uint64_t next_scope_id_ = 2;
  uint64_t next_span_id_ = 1;
  uint64_t dropped_ = 0;
  size_t open_ = 0;
  bool changed_ = false;  // something has opened or was withdrawn, which adds no row
};

}  // namespace stepscope::journal
