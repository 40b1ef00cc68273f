// The file header and the chunk header.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope::format {

inline constexpr uint16_t kVersion = 2;
inline constexpr std::string_view kCaptureSuffix = ".steps";
inline constexpr std::string_view kTailSuffix = ".tail";
inline constexpr std::string_view kScopesSuffix = ".scopes";
inline constexpr std::string_view kFileMagic = "\x89STEPS\r\n";
inline constexpr std::string_view kChunkMarker = "\xF5SCK";
inline constexpr std::string_view kSealMarker = "\xF5SSL";
inline constexpr char kSequelMarker = '\xF6';

inline constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
inline constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

using CaptureId = std::array<uint8_t, 16>;

// Inclusive at both ends, and empty until something is included.
struct Range {
  int64_t low = kHighest;
  int64_t high = kLowest;

  static constexpr Range all() { return {.low = kLowest, .high = kHighest}; }
  void include(int64_t value) {
    low = value < low ? value : low;
    high = value > high ? value : high;
  }
  [[nodiscard]] bool empty() const { return low > high; }
  [[nodiscard]] bool contains(int64_t value) const { return low <= value && value <= high; }
  [[nodiscard]] bool overlaps(const Range& other) const {
    return !empty() && !other.empty() && low <= other.high && other.low <= high;
  }
  bool operator==(const Range&) const = default;
};

struct FileHeader {
  std::array<char, 8> magic{};
  uint16_t version = kVersion;
  uint16_t reserved = 0;
  CaptureId id{};
  uint32_t checksum = 0;
};
static_assert(sizeof(FileHeader) == 32);

struct ChunkHeader {
  static constexpr uint8_t kHasProperties = 1;
  static constexpr uint8_t kHasData = 2;
  static constexpr uint8_t kHasMeasures = 4;
  static constexpr uint8_t kLacksScopes = 8;
  static constexpr uint8_t kMayGoOn = 16;

  std::array<char, 4> marker{};
  uint8_t codec = 0;
  uint8_t flags = 0;
  uint16_t sequels = 0;  // in a seal
  uint32_t payload_size = 0;
  uint32_t payload_checksum = 0;
  uint64_t sequence = 0;
  Range times;
  Range steps;
  uint32_t step_count = 0;
  uint32_t checksum = 0;
};
static_assert(sizeof(ChunkHeader) == 64);

std::string encode_file_header(const CaptureId& id);

// Fills in the marker, the size and both checksums.
std::string encode_chunk_header(ChunkHeader header, std::string_view payload);

// `whole` is of a chunk with all its sequels, and has their size.
std::string encode_seal(ChunkHeader whole);

// It differs with the sequence number, so that a sequel that is missing shows in the next.
uint32_t sequel_checksum(std::string_view payload, uint64_t sequence);

// Each gives the header at the start of `data`, if it is whole and its checksum holds.
std::optional<FileHeader> decode_file_header(std::string_view data);
std::optional<ChunkHeader> decode_chunk_header(std::string_view data);
std::optional<ChunkHeader> decode_seal(std::string_view data);

}  // namespace stepscope::format
