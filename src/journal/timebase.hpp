#pragma once

#include <cstdint>

#include "format/bytes.hpp"
#include "journal/entries.hpp"

namespace stepscope::journal {

// The CPU's counter and the clocks, read together.
struct Anchor {
  uint64_t ticks = 0;
  int64_t time = 0;  // on the capture's clock
  int64_t wall = 0;
  int64_t monotonic = 0;
};

// Turns ticks into time between two anchors, so no calibration pause is needed.
class Timebase {
 public:
  Timebase() = default;
  Timebase(const Anchor& earlier, const Anchor& later);

  // The ticks to come were read around the time from the previous anchor to this one.
  void advance(const Anchor& now);

  [[nodiscard]] int64_t time_of(uint64_t word) const {
    const int64_t ticks = ticks_since(from_, word);
    if (static_cast<uint64_t>(ticks) < span_) [[likely]] {
      return from_.time + static_cast<int64_t>(static_cast<double>(ticks) * slope_);
    }
    return extrapolate(word);
  }

  [[nodiscard]] const Anchor& latest() const { return to_; }

  void save(format::ByteWriter& out) const;
  void restore(format::ByteReader& in);

 private:
  static int64_t ticks_since(const Anchor& anchor, uint64_t word) {
    return static_cast<int64_t>(word - first_word(anchor.ticks, 0)) >> kCodeBits;
  }
  [[nodiscard]] int64_t extrapolate(uint64_t word) const;

  Anchor baseline_;  // the earliest anchor since the counter last jumped
  Anchor from_;
  Anchor to_;
  double rate_ = 1;   // nanoseconds a tick since the baseline
  double slope_ = 1;  // the same, from `from_` to `to_`
  uint64_t span_ = 0;
};

}  // namespace stepscope::journal
