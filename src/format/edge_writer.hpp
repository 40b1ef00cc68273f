#pragma once

#include <vector>

#include "format/bits.hpp"
#include "format/edge_model.hpp"

namespace stepscope::format {

// Encodes scope edges. On each track, times must not decrease.
class EdgeWriter {
 public:
  void reset(int64_t base) {
    bits_.clear();
    symbols_.assign(edge::symbol_count(0), {});
    previous_ = edge::kChangeTrackSymbol;
    track_ = kNoTrack;
    time_ = earliest_ = base;
    count_ = 0;
  }

  void add_site() { symbols_.resize(symbols_.size() + 2); }

  void begin(uint32_t track, uint32_t site, int64_t time) {
    put(track, edge::kBegin + site, edge::begin_symbol(site), time);
  }
  void end(uint32_t track, uint32_t site, int64_t time) {
    put(track, edge::kEnd, edge::end_symbol(site), time);
  }
  void detach(uint32_t track, int64_t time) {
    put(track, edge::kDetach, edge::kDetachSymbol, time);
  }

  [[nodiscard]] uint64_t count() const { return count_; }
  [[nodiscard]] int64_t earliest() const { return earliest_; }
  std::string_view finish() { return bits_.finish(); }

 private:
  static constexpr uint32_t kNoTrack = UINT32_MAX;

  [[gnu::always_inline]] void put(uint32_t track, uint32_t operation, uint32_t symbol,
                                  int64_t time) {
    if (track != track_) [[unlikely]] {
      change_track(track, time);
    }
    const unsigned predicted = advance(operation, symbol);
    const auto delay = static_cast<uint64_t>(time - time_);
    const unsigned order = symbols_[symbol].order;
    symbols_[symbol].order = width_of(delay);
    time_ = time;
    bits_.code(delay, order, predicted, predicted);
  }

  // Writes an operation that was not predicted. For one that was, the caller owes a one bit.
  unsigned advance(uint32_t operation, uint32_t symbol) {
    uint32_t& prediction = symbols_[previous_].next;
    previous_ = symbol;
    ++count_;
    if (prediction == operation) [[likely]] {
      return 1;
    }
    prediction = operation;
    spell_out(operation);
    return 0;
  }

  [[gnu::noinline]] void spell_out(uint32_t operation) {
    bits_.code(operation, edge::kOperationOrder, 0, 1);
  }

  [[gnu::noinline]] void change_track(uint32_t track, int64_t time) {
    const unsigned predicted = advance(edge::kChangeTrack, edge::kChangeTrackSymbol);
    bits_.code(track, 0, predicted, predicted);
    bits_.code(zigzag(time - time_), edge::kTimeOrder);
    track_ = track;
    earliest_ = std::min(earliest_, time);
    time_ = time;
  }

  BitWriter bits_;
  std::vector<edge::Symbol> symbols_;
  uint32_t previous_ = 0;
  uint32_t track_ = kNoTrack;
  int64_t time_ = 0;
  int64_t earliest_ = 0;
  uint64_t count_ = 0;
};

}  // namespace stepscope::format
