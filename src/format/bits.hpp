// Bit streams with the exponential Golomb code of docs/format.md.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "format/bytes.hpp"

namespace stepscope::format {

inline constexpr unsigned kWordBits = 56;  // what one unaligned load or store always covers
inline constexpr size_t kBitPadding = 8;

constexpr uint64_t low_bits(uint64_t value, unsigned count) {
  return value & ((uint64_t{1} << count) - 1);
}

constexpr unsigned width_of(uint64_t value) { return static_cast<unsigned>(std::bit_width(value)); }

// std::has_single_bit calls into libgcc, unless the build may assume a newer CPU.
constexpr bool is_power_of_two(uint64_t value) { return value != 0 && (value & (value - 1)) == 0; }

// Writes into room that the caller has made. It is plain data, so a loop can hold it in registers.
struct BitWriter {
  static constexpr size_t kRoomPerCode = 16 + kBitPadding;

  char* out = nullptr;
  uint64_t partial = 0;
  unsigned used = 0;

  [[gnu::always_inline]] void put(uint64_t bits, unsigned count) {
    const uint64_t word = partial | (bits << used);
    const unsigned total = used + count;
    std::memcpy(out, &word, sizeof word);
    out += total / 8;
    partial = word >> (total & ~7U);
    used = total & 7;
  }

  // Writes the bit `flag`, if any, and then the code, mostly in one store. `value` is below 2^62.
  [[gnu::always_inline]] void code(uint64_t value, unsigned order, unsigned flags = 0,
                                   uint64_t flag = 0) {
    const uint64_t shifted = value + (uint64_t{1} << order);
    const unsigned width = width_of(shifted | 1) - 1;
    const unsigned head = flags + width - order;
    const uint64_t tail = ((shifted ^ (uint64_t{1} << width)) << 1) | 1;
    if (head + 1 + width <= kWordBits) [[likely]] {
      put(flag | (tail << head), head + 1 + width);
    } else {
      put_long(flag, head);
      put_long(tail, width + 1);
    }
  }

  [[gnu::always_inline]] void put_long(uint64_t bits, unsigned count) {
    const unsigned half = (count + 1) / 2;
    put(low_bits(bits, half), half);
    put(bits >> half, count - half);
  }
};

class BitReader {
 public:
  explicit BitReader(std::string_view padded)
      : data_(padded.data()), size_((padded.size() - kBitPadding) * 8) {
    if (padded.size() < kBitPadding) malformed("a bit stream is cut off");
  }

  // The next kWordBits bits at least.
  [[nodiscard]] uint64_t peek() const {
    if (position_ > size_) malformed("a bit stream is cut off");
    uint64_t word = 0;
    std::memcpy(&word, data_ + position_ / 8, sizeof word);
    return word >> (position_ % 8);
  }
  void skip(unsigned count) { position_ += count; }

  uint64_t code(unsigned order) { return code(order, peek()); }

  // `word` holds the next kWordBits bits, which saves a load.
  uint64_t code(unsigned order, uint64_t word) {
    const auto zeros = static_cast<unsigned>(std::countr_zero(word | (uint64_t{1} << 63)));
    const unsigned width = zeros + order;
    if (zeros + 1 + width > kWordBits) [[unlikely]] {
      // A copy, so that the reader itself can stay in registers.
      BitReader copy = *this;
      const uint64_t value = copy.long_code(order);
      position_ = copy.position_;
      return value;
    }
    position_ += zeros + 1 + width;
    return low_bits(word >> (zeros + 1), width) + (uint64_t{1} << width) - (uint64_t{1} << order);
  }

 private:
  uint64_t take(unsigned count) {
    const uint64_t bits = low_bits(peek(), count);
    position_ += count;
    return bits;
  }

  [[gnu::noinline]] uint64_t long_code(unsigned order) {
    unsigned width = order;
    while (width < 64 && take(1) == 0) ++width;
    if (width > 62) malformed("a time is too large");
    const unsigned half = width / 2;
    const uint64_t low = take(half);
    return (low | (take(width - half) << half)) + (uint64_t{1} << width) - (uint64_t{1} << order);
  }

  const char* data_;
  size_t size_;
  size_t position_ = 0;
};

}  // namespace stepscope::format
