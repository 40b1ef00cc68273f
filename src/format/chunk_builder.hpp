#pragma once

#include <array>
#include <vector>

#include "format/edge_writer.hpp"
#include "format/framing.hpp"
#include "format/records.hpp"
#include "format/row_set.hpp"
#include "format/value_coding.hpp"

namespace stepscope::format {

// Encodes one chunk at a time, and keeps its buffers for the next.
class ChunkBuilder {
 public:
  void reset(int64_t base, uint64_t first_scope_id);

  // Each returns the index by which other rows of this chunk refer to it.
  uint32_t string(std::string_view text) { return strings_.add(text); }
  uint32_t site(const Site& site);
  uint32_t series(const Series& series);
  uint32_t add_track(const Track& track);
  void update_track(uint32_t index, const Track& track);

  // The texts last until the next string is added.
  [[nodiscard]] Site site_at(uint32_t index) const;

  void add_step(const Step& step);
  void add_open_step(Step step);
  void add_open_scope(uint32_t track, const OpenScope& scope);
  void add_span(const Span& span);
  void add_open_span(Span span);
  void add_value(const Value& value);
  void add_event(const Event& event);
  void add_stack(const Stack& stack);
  void add_lag(const Lag& lag);
  void add_ticket(uint64_t scope_id, const Ticket& ticket);
  // `begun` is no later than the start of the ticket's scope.
  void add_device_interval(const DeviceInterval& interval, int64_t begun);
  void add_memory(const MemoryUse& use, int64_t begun);
  void set_properties(const Properties& properties);
  void set_ending(const Ending& ending);

  EdgeWriter& edges() { return edges_; }

  // Widens the time range, as the caller must for an open scope that ends in this chunk.
  void cover(int64_t time) { header_.times.include(time); }

  // Whether anything has been added since the last finish().
  [[nodiscard]] bool has_rows() const;
  [[nodiscard]] uint64_t new_steps() const { return new_steps_; }

  // The whole chunk or, after go_on(), its next sequel. Valid until the next call.
  std::string_view finish(uint64_t sequence, const Status& status, bool may_go_on = false);

  // After finish(): whether sequels are to follow. If so, call go_on() in place of reset(), and
  // give the open steps and spans again.
  [[nodiscard]] bool goes_on() const { return goes_on_; }
  void go_on();
  [[nodiscard]] bool is_in_sequel() const { return in_sequel_; }

  // What ends the chunk's sequels; empty if it has none.
  [[nodiscard]] std::string seal() const;

 private:
  struct Rows {
    ByteWriter bytes;
    uint64_t count = 0;
    int64_t last_time = 0;
    int64_t last_number = 0;
    int64_t last_id = 0;

    void clear(int64_t base);
  };
  // What earlier appends have stored of a record.
  struct Stored {
    uint64_t count = 0;
    size_t size = 0;
    std::string rows;  // only of a record that is replaced
  };
  struct Table {
    uint64_t count;
    std::string_view rows;
  };
  struct TrackRow {
    Track track;
    uint32_t name;
  };

  Rows& rows(RecordType type) { return rows_[static_cast<size_t>(type)]; }
  ByteWriter& new_row(RecordType type);
  ByteWriter& new_measure(RecordType type, uint64_t ticket, int64_t begun);
  void put_step(RecordType type, const Step& step);
  void put_span(RecordType type, const Span& span);
  void put_record(RecordType type, std::string_view head, std::string_view body = {});
  [[nodiscard]] Table table(size_t type);
  void finish_tables(const Status& status);
  bool has_changed(size_t type);
  bool is_worth_going_on(const Status& status);
  void write_chunk(uint64_t sequence, const Status& status);
  void write_sequel(uint64_t sequence, const Status& status);
  void write_news(size_t type, ByteWriter& out);
  void note_stored(const Status& status);
  [[nodiscard]] bool has_data() const;

  int64_t base_ = 0;
  uint64_t first_scope_id_ = 0;
  ChunkHeader header_;
  RowSet strings_;
  RowSet sites_;
  RowSet series_;
  bool has_metrics_ = false;
  std::vector<TrackRow> tracks_;
  std::array<Rows, kRecordTypes> rows_;
  EdgeWriter edges_;
  ValueCoding values_;
  bool goes_on_ = false;
  bool in_sequel_ = false;
  uint64_t new_steps_ = 0;
  std::array<Stored, kRecordTypes> stored_;
  ChunkHeader stored_header_;  // with all that is stored so far
  Status stored_status_;
  ByteWriter sequel_;
  ByteWriter ending_;
  ByteWriter scratch_;
  ByteWriter out_;
};

// Shared with the journal, which keeps the same things between chunks.
void write_ending(ByteWriter& out, const Ending& ending);
void write_lag(ByteWriter& out, const Lag& lag, int64_t base);

template <class WriteText>
void write_site(ByteWriter& out, const Site& site, WriteText write_text) {
  for (const std::string_view text : {site.name, site.cat, site.args}) write_text(text);
  out.uint((site.flops != 0 ? 1U : 0U) | (site.bytes != 0 ? 2U : 0U));
  if (site.flops != 0) out.fixed(site.flops);
  if (site.bytes != 0) out.fixed(site.bytes);
}

template <class WriteText>
void write_stack(ByteWriter& out, const Stack& stack, int64_t base, WriteText write_text) {
  out.uint(static_cast<uint64_t>(stack.kind));
  out.uint(stack.track);
  write_text(stack.thread);
  out.sint(stack.time - base);
  out.uint(static_cast<uint64_t>(stack.duration));
  out.uint(stack.frames.size());
  for (const Frame& frame : stack.frames) {
    write_text(frame.file);
    write_text(frame.function);
    out.uint(frame.line);
    out.uint(static_cast<uint64_t>(frame.owner) | (frame.loop_first != 0 ? 4U : 0U) |
             (frame.encloses_loop ? 8U : 0U));
    if (frame.loop_first == 0) continue;
    out.uint(frame.loop_first);
    out.uint(frame.loop_last);
  }
}

}  // namespace stepscope::format
