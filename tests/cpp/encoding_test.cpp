#include <gtest/gtest.h>

#include "format/bits.hpp"
#include "format/crc32c.hpp"

namespace stepscope::format {
namespace {

using namespace std::string_view_literals;

std::vector<uint64_t> around_powers_of_two(unsigned highest) {
  std::vector<uint64_t> values;
  for (unsigned bit = 0; bit <= highest; ++bit) {
    const uint64_t power = uint64_t{1} << bit;
    values.insert(values.end(), {power - 1, power, power + (power - 1)});
  }
  return values;
}

TEST(Bytes, AreLaidOutAsSpecified) {
  ByteWriter out;
  out.uint(300);
  out.sint(-2);
  out.fixed(uint16_t{0x0102});
  out.bytes("\0z"sv);
  EXPECT_EQ(out.view(), "\xac\x02\x03\x02\x01\x02\0z"sv);
}

TEST(Bytes, NumbersOfEveryWidthRoundTrip) {
  ByteWriter out;
  for (const uint64_t value : around_powers_of_two(63)) {
    out.uint(value);
    out.sint(static_cast<int64_t>(value));
    out.uint(value);
  }
  ByteReader in(out.view());
  for (const uint64_t value : around_powers_of_two(63)) {
    ASSERT_EQ(in.uint(), value);
    ASSERT_EQ(in.sint(), static_cast<int64_t>(value));
    ASSERT_EQ(in.uneven_uint(), value);
  }
  EXPECT_EQ(in.remaining(), 0U);
}

TEST(Bytes, BadFieldsThrow) {
  EXPECT_THROW(ByteReader("\x80").uint(), FormatError);
  EXPECT_THROW(ByteReader(std::string(10, '\x80') + '\1').uneven_uint(), FormatError);
  EXPECT_THROW(ByteReader("\3xy").bytes(), FormatError);
  EXPECT_THROW(ByteReader("\3xy").count(), FormatError);
  EXPECT_THROW(ByteReader("\3").index(3), FormatError);
  EXPECT_THROW(ByteReader("1234567").fixed<double>(), FormatError);
}

TEST(Bits, CodesOfEveryWidthAndOrderRoundTrip) {
  const std::vector<uint64_t> values = around_powers_of_two(61);
  for (unsigned order = 0; order <= 62; ++order) {
    std::string buffer(values.size() * BitWriter::kRoomPerCode, '\0');
    BitWriter out{.out = buffer.data()};
    for (const uint64_t value : values) out.code(value, order, 1, value & 1);
    BitReader in(buffer);
    for (const uint64_t value : values) {
      ASSERT_EQ(in.peek() & 1, value & 1);
      in.skip(1);
      ASSERT_EQ(in.code(order), value) << "order " << order;
    }
  }
}

TEST(Bits, AreLaidOutAsSpecified) {
  std::string buffer(BitWriter::kRoomPerCode, '\0');
  BitWriter{.out = buffer.data()}.code(9, 2);
  EXPECT_EQ(buffer[0], 0b101'1'0);
  EXPECT_THROW(BitReader(std::string(24, '\0')).code(0), FormatError);
}

TEST(Crc32c, MatchesKnownVectorsOnBothPaths) {
  EXPECT_EQ(crc32c("123456789"), 0xE3069283U);
  EXPECT_EQ(crc32c(std::string(32, '\0')), 0x8A9136AAU);
  std::string data;
  for (int size = 0; size < 70; ++size) {
    EXPECT_EQ(crc32c(data), crc32c_portable(data)) << size;
    data += static_cast<char>(size * 37);
  }
}

}  // namespace
}  // namespace stepscope::format
