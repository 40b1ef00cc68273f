#pragma once

#include <optional>
#include <string>
#include <vector>

#include "journal/assembler.hpp"
#include "journal/layout.hpp"
#include "journal/timebase.hpp"

namespace stepscope::journal {

// Turns what is in a journal's rings into the next chunk. It only reads the journal, so it serves
// the writer thread and whoever finds the journal of a running or dead process.
class Drain {
 public:
  struct Pass {
    std::optional<Anchor> now;  // absent outside the recording process
    std::optional<format::Ending> ending;
    bool even_if_idle = false;
    bool everything = true;  // else it stops at `now`, or once it has taken a fair amount
    bool may_go_on = false;  // in sequels
  };

  struct Result {
    std::string_view chunk;  // or a sequel; empty if there was nothing to say
    uint64_t steps = 0;      // that end in it
    std::string_view checkpoint;
    bool behind = false;  // it stopped short of `now`
    // Free for reuse once the chunk is stored and the checkpoint committed.
    std::vector<uint32_t> pages;
    std::vector<uint32_t> lanes;
  };

  // What a new journal begins with.
  static std::string first_checkpoint(const Timebase& timebase, int64_t start,
                                      const format::Properties& properties);

  Drain(View journal, std::string_view checkpoint);

  // The result lasts until the next call. Throws FormatError if the journal is damaged.
  const Result& run(const Pass& pass);

 private:
  struct LaneState {
    uint64_t thread = 0;
    uint64_t track = 0;
    uint64_t inherits = 0;
    uint32_t page = 0;
    uint32_t word = 0;
    bool retired = false;
  };

  struct State {
    uint64_t sequence = 0;
    uint64_t dropped = 0;
    bool properties_changed = true;
    Timebase timebase;
    format::Properties properties;
    std::vector<LaneState> lanes;

    void save(format::ByteWriter& out) const;
    void restore(format::ByteReader& in);
  };

  // An end that came from another thread than its begin, which may not have been drained yet.
  struct ForeignEnd {
    std::string entry;
    int64_t time = 0;
    bool retried = false;
  };

  // Finds a row of the chunk by an entry's bytes: one lookup, instead of one for each text.
  class IndexCache {
   public:
    template <class Add>
    uint32_t find(std::string_view fields, Add add) {
      const uint32_t known = keys_.add(fields);
      if (known == indexes_.size()) indexes_.push_back(add());
      return indexes_[known];
    }
    void clear() {
      keys_.clear();
      indexes_.clear();
    }

   private:
    format::RowSet keys_;
    std::vector<uint32_t> indexes_;
  };

  bool goes_on(const Pass& pass);
  void begin_chunk();
  void finish(const Pass& pass, const format::Status& now);
  void sweep(bool to_the_end);
  void drain_lane(LaneState& lane, bool to_the_end);
  bool turn_page(LaneState& lane);
  bool gather(LaneState& lane, size_t words);
  void apply(LaneState& lane, Assembler::Track*& track, int64_t time);
  bool apply_end(std::string_view entry, int64_t time, const LaneState* source);
  void resolve_foreign_ends();
  Assembler::Track& enter_track(const LaneState& lane);
  uint32_t chunk_site(uint32_t site);
  format::Status status(bool final) const;

  View journal_;
  State state_;
  Assembler assembler_;
  format::ByteWriter checkpoint_;
  format::ByteWriter entry_;
  std::vector<format::Site> sites_;
  size_t sites_read_ = 0;
  std::vector<uint32_t> chunk_sites_;  // by journal site: this chunk's index + 1, or 0
  IndexCache spelled_sites_;
  IndexCache spelled_series_;
  std::vector<ForeignEnd> foreign_ends_;
  std::vector<NamedValue> counters_;
  Result result_;
  int64_t wall_ahead_ = 0;                   // as the chunk says
  std::optional<uint64_t> said_properties_;  // a sequence number
  std::string seal_;  // of the chunk before, until it is written with the next
  std::string sealed_;
};

}  // namespace stepscope::journal
