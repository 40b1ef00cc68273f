// The byte encodings of docs/format.md, in both directions.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace stepscope::format {

static_assert(std::endian::native == std::endian::little);

class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void malformed(const char* what) {
  throw FormatError(what);
}

constexpr uint64_t zigzag(int64_t value) {
  return (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
}

constexpr int64_t unzigzag(uint64_t value) {
  return static_cast<int64_t>((value >> 1) ^ (0 - (value & 1)));
}

// Deltas wrap, so that any two numbers have one and a bad file cannot cause an overflow.
constexpr int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

constexpr int64_t wrapping_sub(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}

class ByteWriter {
 public:
  void uint(uint64_t value) {
    char* out = room(10);
    size_t length = 0;
    for (; value >= 0x80; value >>= 7) out[length++] = static_cast<char>(value | 0x80);
    out[length++] = static_cast<char>(value);
    size_ += length;
  }
  void sint(int64_t value) { uint(zigzag(value)); }

  template <class T>
  void fixed(T value) {
    std::memcpy(room(sizeof value), &value, sizeof value);
    size_ += sizeof value;
  }

  void raw(std::string_view data) {
    if (data.empty()) return;
    std::memcpy(room(data.size()), data.data(), data.size());
    size_ += data.size();
  }

  void bytes(std::string_view data) {
    uint(data.size());
    raw(data);
  }

  // Space for `count` more bytes; advance() keeps those that were used.
  char* room(size_t count) {
    if (buffer_.size() - size_ < count) [[unlikely]] {
      grow(count);
    }
    return buffer_.data() + size_;
  }
  void advance(size_t count) { size_ += count; }
  void take_back(size_t count) { size_ -= count; }

  [[nodiscard]] std::string_view view() const { return {buffer_.data(), size_}; }
  [[nodiscard]] char* data() { return buffer_.data(); }
  [[nodiscard]] size_t size() const { return size_; }
  void clear() { size_ = 0; }

 private:
  [[gnu::noinline]] void grow(size_t count) {
    buffer_.resize(std::max(size_ + count + 64, buffer_.size() + buffer_.size() / 2));
  }

  std::vector<char> buffer_;
  size_t size_ = 0;
};

// Throws FormatError rather than read past the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view data) : at_(data.data()), end_(data.data() + data.size()) {}

  uint64_t uint() {
    if (at_ != end_ && static_cast<uint8_t>(*at_) < 0x80) [[likely]] {
      return static_cast<uint8_t>(*at_++);
    }
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && at_ != end_; shift += 7) {
      const auto byte = static_cast<uint8_t>(*at_++);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    malformed("a number is cut off");
  }
  int64_t sint() { return unzigzag(uint()); }

  // The same as uint(), and faster for times, whose length a CPU cannot predict.
  uint64_t uneven_uint() {
    uint32_t word = 0;
    if (remaining() < sizeof word) return uint();
    std::memcpy(&word, at_, sizeof word);
    const uint32_t ends = ~word & 0x80808080;
    if (ends == 0) return uint();
    at_ += std::countr_zero(ends) / 8 + 1;
    word &= ends ^ (ends - 1);
    return (word & 0x7f) | ((word >> 1) & 0x3f80) | ((word >> 2) & 0x1fc000) |
           ((word >> 3) & 0xfe00000);
  }

  uint32_t index(size_t count) {
    const uint64_t value = uint();
    if (value >= count) malformed("an index is out of range");
    return static_cast<uint32_t>(value);
  }

  // A row takes a byte at least, so a false count cannot cause a huge allocation.
  size_t count() {
    const uint64_t value = uint();
    if (value > remaining()) malformed("a row count is too large");
    return value;
  }

  template <class T>
  T fixed() {
    T value;
    std::memcpy(&value, raw(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view raw(uint64_t size) {
    if (size > remaining()) malformed("a field is cut off");
    const std::string_view data(at_, size);
    at_ += size;
    return data;
  }
  std::string_view bytes() { return raw(uint()); }

  [[nodiscard]] size_t remaining() const { return static_cast<size_t>(end_ - at_); }

 private:
  const char* at_;
  const char* end_;
};

}  // namespace stepscope::format
