#include "format/value_coding.hpp"

#include <cmath>
#include <limits>

namespace stepscope::format {

ValueCoding::Form ValueCoding::State::shortest_form(double wanted) const {
  constexpr double kShortInteger = 1LL << 48;
  const auto bits = std::bit_cast<uint64_t>(wanted);
  if (bits == std::bit_cast<uint64_t>(value)) return kSame;
  if (bits == 0) return kZero;
  const double size = std::abs(wanted);
  if (size >= 1 && size < kShortInteger && std::trunc(wanted) == wanted) {
    const auto whole = static_cast<int64_t>(wanted);
    const int64_t change = whole - integer;
    if (change % kUnit == 0 && std::abs(change / kUnit) < std::abs(whole)) return kChangeInUnits;
    return std::abs(change) < std::abs(whole) ? kChange : kInteger;
  }
  const bool fits =
      size <= std::numeric_limits<float>::max() && static_cast<float>(wanted) == wanted;
  return fits || !std::isfinite(wanted) ? kF32 : kF64;
}

void ValueCoding::write(ByteWriter& out, const Value& value) {
  if (value.series + 1 >= states_.size()) grow(2 * (size_t{value.series} + 1));
  State& state = states_[value.series + 1];
  const Form form = state.shortest_form(value.value);
  const unsigned tag = form | (states_[before_].next != value.series ? kSeriesFollows : 0) |
                       (value.track != last_.track ? kTrackFollows : 0) |
                       (value.time != last_.time ? kTimeFollows : 0);
  out.fixed(static_cast<uint8_t>(tag));
  if ((tag & kSeriesFollows) != 0) out.uint(value.series);
  if ((tag & kTrackFollows) != 0) out.uint(value.track);
  if ((tag & kTimeFollows) != 0) out.sint(value.time - last_.time);
  if (form == kF32) out.fixed(static_cast<float>(value.value));
  if (form == kF64) out.fixed(value.value);
  if (form != kSame && form < kF32) {
    const auto whole = static_cast<int64_t>(value.value);
    if (form == kInteger) out.sint(whole);
    if (form > kInteger) out.sint((whole - state.integer) / (form == kChange ? 1 : kUnit));
    state.integer = whole;
  }
  state.value = value.value;
  states_[before_].next = value.series;
  before_ = value.series + 1;
  last_ = value;
}

}  // namespace stepscope::format
