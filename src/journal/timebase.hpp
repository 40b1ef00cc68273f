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

  // The straight line from the previous anchor to the latest.
  struct Line {
    uint64_t first = 0;  // as a word
    uint64_t span = 0;   // in ticks
    int64_t start = 0;
    uint64_t slope = 0;  // nanoseconds for 2^48 ticks

    [[nodiscard]] bool covers(uint64_t word) const { return (word - first) >> kCodeBits < span; }
    [[nodiscard]] int64_t time_of(uint64_t word) const {
      const __uint128_t ticks = (word - first) >> kCodeBits << kCodeBits;
      return start + static_cast<int64_t>((ticks * slope) >> 64);
    }
  };

  [[nodiscard]] const Line& line() const { return line_; }
  [[nodiscard]] int64_t time_of(uint64_t word) const;

  [[nodiscard]] const Anchor& latest() const { return to_; }

  void save(format::ByteWriter& out) const;
  void restore(format::ByteReader& in);

 private:
  Anchor baseline_;  // the earliest anchor since the counter last jumped
  Anchor from_;
  Anchor to_;
  double rate_ = 1;  // nanoseconds a tick since the baseline
  Line line_;
};

}  // namespace stepscope::journal
