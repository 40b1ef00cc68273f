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

class BitWriter {
 public:
  void put(uint64_t bits, unsigned count) {
    const uint64_t word = partial_ | (bits << used_);
    const unsigned total = used_ + count;
    partial_ = word >> (total & ~7U);
    used_ = total & 7;
    char* out = out_.room(sizeof word);
    out_.advance(total / 8);
    std::memcpy(out, &word, sizeof word);
  }

  // `value` is below 2^62. The low `prefix_size` bits of `prefix` go first, in the same store.
  void code(uint64_t value, unsigned order, uint64_t prefix = 0, unsigned prefix_size = 0) {
    const uint64_t shifted = value + (uint64_t{1} << order);
    const unsigned width = width_of(shifted | 1) - 1;
    const unsigned zeros = width - order;
    const uint64_t tail = ((shifted ^ (uint64_t{1} << width)) << 1) | 1;
    if (prefix_size + zeros + 1 + width <= kWordBits) [[likely]] {
      put(prefix | (tail << (prefix_size + zeros)), prefix_size + zeros + 1 + width);
    } else {
      put(prefix, prefix_size);
      put_long(0, zeros);
      put_long(tail, width + 1);
    }
  }

  std::string_view finish() {
    put(0, 7);
    out_.fixed(uint64_t{0});
    return out_.view();
  }

  void clear() {
    out_.clear();
    partial_ = 0;
    used_ = 0;
  }

 private:
  [[gnu::noinline]] void put_long(uint64_t bits, unsigned count) {
    const unsigned half = count / 2;
    put(low_bits(bits, half), half);
    put(bits >> half, count - half);
  }

  ByteWriter out_;
  uint64_t partial_ = 0;
  unsigned used_ = 0;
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
