#include "journal/timebase.hpp"

#include <algorithm>
#include <cmath>

namespace stepscope::journal {
namespace {

constexpr int64_t kShortestBaseline = 10'000'000;
constexpr int64_t kLongestSpan = int64_t{1} << 46;  // words hold 48 bits of ticks

int64_t ticks_between(const Anchor& earlier, const Anchor& later) {
  return static_cast<int64_t>(later.ticks - earlier.ticks);
}

int64_t ticks_since(const Anchor& anchor, uint64_t word) {
  return static_cast<int64_t>(word - first_word(anchor.ticks, 0)) >> kCodeBits;
}

double rate_between(const Anchor& earlier, const Anchor& later) {
  return static_cast<double>(later.time - earlier.time) /
         static_cast<double>(std::max<int64_t>(ticks_between(earlier, later), 1));
}

}  // namespace

Timebase::Timebase(const Anchor& earlier, const Anchor& later)
    : baseline_(earlier), from_(later), to_(later), rate_(rate_between(earlier, later)) {}

void Timebase::advance(const Anchor& now) {
  from_ = to_;
  to_ = now;
  const int64_t ticks = ticks_between(from_, to_);
  const auto elapsed = static_cast<double>(to_.time - from_.time);
  // Suspend and migration move the counter and the clock apart. If that seems to happen twice in
  // a row, it is the rate that has changed.
  const bool jumped = std::abs(static_cast<double>(ticks) * rate_ - elapsed) > elapsed / 100 + 5e4;
  if (ticks > 0 && to_.time - baseline_.time >= kShortestBaseline &&
      (!jumped || baseline_.ticks == from_.ticks)) {
    rate_ = rate_between(baseline_, to_);
  }
  if (jumped) baseline_ = to_;
  const bool straight = !jumped && ticks > 0 && ticks <= kLongestSpan &&
                        elapsed < 65000.0 * static_cast<double>(ticks);
  line_ = {.first = first_word(from_.ticks, 0),
           .span = straight ? static_cast<uint64_t>(ticks) : 0,
           .start = from_.time,
           .slope = straight ? static_cast<uint64_t>(std::ldexp(rate_between(from_, to_), 48)) : 0};
}

int64_t Timebase::time_of(uint64_t word) const {
  if (line_.covers(word)) return line_.time_of(word);
  const int64_t since_from = ticks_since(from_, word);
  const int64_t since_to = ticks_since(to_, word);
  const bool from_is_nearer = std::abs(since_from) < std::abs(since_to);
  const double offset = static_cast<double>(from_is_nearer ? since_from : since_to) * rate_;
  return (from_is_nearer ? from_ : to_).time +
         static_cast<int64_t>(std::clamp(offset, -1e15, 1e15));
}

void Timebase::save(format::ByteWriter& out) const {
  out.fixed(baseline_);
  out.fixed(from_);
  out.fixed(to_);
  out.fixed(line_);
  out.fixed(rate_);
}

void Timebase::restore(format::ByteReader& in) {
  baseline_ = in.fixed<Anchor>();
  from_ = in.fixed<Anchor>();
  to_ = in.fixed<Anchor>();
  line_ = in.fixed<Line>();
  rate_ = in.fixed<double>();
}

}  // namespace stepscope::journal
