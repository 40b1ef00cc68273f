// The rows of the Values record. Each is predicted from the series' last, as most counters stand
// still and all come in the same order.
#pragma once

#include <vector>

#include "format/bytes.hpp"
#include "format/records.hpp"

namespace stepscope::format {

class ValueCoding {
 public:
  explicit ValueCoding(int64_t base = 0, size_t series = 0) : last_{.time = base} { grow(series); }

  void write(ByteWriter& out, const Value& value);

  [[gnu::always_inline]] const Value& read(ByteReader& in, size_t tracks) {
    const auto tag = in.fixed<uint8_t>();
    if ((tag & kSeriesFollows) != 0) states_[before_].next = in.index(states_.size() - 1);
    last_.series = states_[before_].next;
    before_ = last_.series + 1;
    if ((tag & kTrackFollows) != 0) last_.track = in.index(tracks);
    if (before_ >= states_.size() || tracks == 0) malformed("an index is out of range");
    if ((tag & kTimeFollows) != 0)
      last_.time = wrapping_add(last_.time, unzigzag(in.uneven_uint()));
    State& state = states_[before_];
    switch (tag & kForm) {
      case kSame:
        break;
      case kZero:
        state.set(0);
        break;
      case kInteger:
        state.set(in.sint());
        break;
      case kChange:
        state.set(wrapping_add(state.integer, in.sint()));
        break;
      case kChangeInUnits:
        state.set(wrapping_add(state.integer,
                               static_cast<int64_t>(static_cast<uint64_t>(in.sint()) * kUnit)));
        break;
      case kF32:
        state.value = in.fixed<float>();
        break;
      default:
        state.value = in.fixed<double>();
    }
    last_.value = state.value;
    return last_;
  }

 private:
  enum Form : uint8_t { kSame, kZero, kInteger, kChange, kChangeInUnits, kF32, kF64 };
  static constexpr unsigned kForm = 7;
  static constexpr unsigned kSeriesFollows = 8;
  static constexpr unsigned kTrackFollows = 16;
  static constexpr unsigned kTimeFollows = 32;
  static constexpr int64_t kUnit = 1024;

  struct State {
    void set(int64_t whole) {
      integer = whole;
      value = static_cast<double>(whole);
    }
    [[nodiscard]] Form shortest_form(double wanted) const;

    uint32_t next = 0;  // the series that last followed it
    int64_t integer = 0;
    double value = 0;
  };

  void grow(size_t series) {
    states_.reserve(series + 1);
    while (states_.size() <= series)
      states_.push_back({.next = static_cast<uint32_t>(states_.size())});
  }

  std::vector<State> states_;  // one for the start, and then by series
  size_t before_ = 0;
  Value last_;
};

}  // namespace stepscope::format
