#include "format/crc32c.hpp"

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace stepscope::format {
namespace {

constexpr std::array<uint32_t, 256> kTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82F63B78U : 0);
    table[byte] = crc;
  }
  return table;
}();

uint32_t update_by_table(uint32_t crc, std::string_view data) {
  for (const char byte : data) crc = (crc >> 8) ^ kTable[(crc ^ static_cast<uint8_t>(byte)) & 0xff];
  return crc;
}

#ifdef __x86_64__
[[gnu::target("sse4.2")]] uint32_t crc32c_sse42(std::string_view data) {
  uint64_t crc = 0xffffffff;
  for (; data.size() >= 8; data.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, data.data(), 8);
    crc = _mm_crc32_u64(crc, word);
  }
  return ~update_by_table(static_cast<uint32_t>(crc), data);
}
#endif

}  // namespace

uint32_t crc32c_portable(std::string_view data) { return ~update_by_table(0xffffffff, data); }

uint32_t crc32c(std::string_view data) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return crc32c_sse42(data);
#endif
  return crc32c_portable(data);
}

}  // namespace stepscope::format
