#pragma once

#include <array>
#include <vector>

#include "format/bits.hpp"
#include "format/edge_model.hpp"

namespace stepscope::format {

// Encodes scope edges. On each track, times must not decrease.
class EdgeWriter {
 public:
  // Some edges of one track. Until it is closed, the writer must not be touched.
  class Burst {
   public:
    [[gnu::always_inline]] void begin(uint32_t site, int64_t time) {
      put(edge::kBegin + site, edge::begin_symbol(site), time);
    }
    [[gnu::always_inline]] void end(uint32_t site, int64_t time) {
      put(edge::kEnd, edge::end_symbol(site), time);
    }
    void detach(int64_t time) { put(edge::kDetach, edge::kDetachSymbol, time); }

   private:
    friend EdgeWriter;

    [[gnu::always_inline]] void put(uint32_t operation, uint32_t symbol, int64_t time) {
      const unsigned predicted = advance(operation, symbol);
      const auto delay = static_cast<uint64_t>(time - time_);
      const unsigned order = symbols_[symbol].order;
      symbols_[symbol].order = width_of(delay);
      time_ = time;
      bits_.code(delay, order, predicted, predicted);
    }

    // Writes an operation that was not predicted. For one that was, the caller owes a one bit.
    [[gnu::always_inline]] unsigned advance(uint32_t operation, uint32_t symbol) {
      uint32_t& prediction = symbols_[previous_].next;
      previous_ = symbol;
      ++count_;
      if (prediction == operation) [[likely]] {
        return 1;
      }
      prediction = operation;
      bits_.code(operation, edge::kOperationOrder, 1, 0);
      return 0;
    }

    BitWriter bits_;
    edge::Symbol* symbols_ = nullptr;
    uint32_t previous_ = edge::kChangeTrackSymbol;
    int64_t time_ = 0;
    uint64_t count_ = 0;
  };

  void reset(int64_t base) {
    bytes_.clear();
    symbols_.assign(edge::symbol_count(0), {});
    state_ = {};
    state_.time_ = earliest_ = base;
    track_ = kNoTrack;
  }

  void add_site() { symbols_.resize(symbols_.size() + 2); }

  // For at most `edges` edges, the first of them at `time`.
  Burst open(uint32_t track, int64_t time, size_t edges) {
    Burst burst = state_;
    burst.symbols_ = symbols_.data();
    burst.bits_.out = bytes_.room((2 * edges + 3) * BitWriter::kRoomPerCode);
    if (track != track_) {
      const unsigned predicted = burst.advance(edge::kChangeTrack, edge::kChangeTrackSymbol);
      burst.bits_.code(track, 0, predicted, predicted);
      burst.bits_.code(zigzag(time - burst.time_), edge::kTimeOrder);
      burst.time_ = time;
      track_ = track;
      earliest_ = std::min(earliest_, time);
    }
    return burst;
  }

  void close(Burst burst) {
    bytes_.advance(static_cast<size_t>(burst.bits_.out - bytes_.data()) - bytes_.size());
    state_ = burst;
  }

  void begin(uint32_t track, uint32_t site, int64_t time) {
    one_edge(track, time, [&](Burst& burst) { burst.begin(site, time); });
  }
  void end(uint32_t track, uint32_t site, int64_t time) {
    one_edge(track, time, [&](Burst& burst) { burst.end(site, time); });
  }
  void detach(uint32_t track, int64_t time) {
    one_edge(track, time, [&](Burst& burst) { burst.detach(time); });
  }

  [[nodiscard]] uint64_t count() const { return state_.count_; }
  [[nodiscard]] int64_t earliest() const { return earliest_; }

  [[nodiscard]] size_t whole_bytes() const { return bytes_.size(); }

  // The whole bytes, one that is not yet full, and the padding. More edges may follow.
  std::string_view bits() {
    const std::array<char, 1 + kBitPadding> end{static_cast<char>(state_.bits_.partial)};
    std::ranges::copy(end, bytes_.room(end.size()));
    return {bytes_.data(), bytes_.size() + end.size()};
  }

 private:
  static constexpr uint32_t kNoTrack = UINT32_MAX;

  template <class Put>
  void one_edge(uint32_t track, int64_t time, Put put) {
    Burst burst = open(track, time, 1);
    put(burst);
    close(burst);
  }

  ByteWriter bytes_;
  std::vector<edge::Symbol> symbols_;
  Burst state_;
  uint32_t track_ = kNoTrack;
  int64_t earliest_ = 0;
};

}  // namespace stepscope::format
