#include "format/framing.hpp"

#include <algorithm>
#include <cstring>

#include "format/crc32c.hpp"

namespace stepscope::format {
namespace {

template <class Header>
std::string_view bytes_of(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

template <class Header>
uint32_t checksum_of(const Header& header) {
  return crc32c(bytes_of(header).substr(0, sizeof header - sizeof header.checksum));
}

template <class Header>
std::optional<Header> decode(std::string_view data, std::string_view magic) {
  Header header;
  if (data.size() < sizeof header || !data.starts_with(magic)) return std::nullopt;
  std::memcpy(&header, data.data(), sizeof header);
  if (header.checksum != checksum_of(header)) return std::nullopt;
  return header;
}

}  // namespace

std::string encode_file_header(const CaptureId& id) {
  FileHeader header{.id = id};
  std::ranges::copy(kFileMagic, header.magic.begin());
  header.checksum = checksum_of(header);
  return std::string(bytes_of(header));
}

std::string encode_chunk_header(ChunkHeader header, std::string_view payload) {
  std::ranges::copy(kChunkMarker, header.marker.begin());
  header.payload_size = static_cast<uint32_t>(payload.size());
  header.payload_checksum = crc32c(payload);
  header.checksum = checksum_of(header);
  return std::string(bytes_of(header));
}

std::string encode_seal(ChunkHeader whole) {
  std::ranges::copy(kSealMarker, whole.marker.begin());
  whole.checksum = checksum_of(whole);
  return std::string(bytes_of(whole));
}

uint32_t sequel_checksum(std::string_view payload, uint64_t sequence) {
  return crc32c(payload) ^ static_cast<uint32_t>(sequence);
}

std::optional<ChunkHeader> decode_seal(std::string_view data) {
  return decode<ChunkHeader>(data, kSealMarker);
}

std::optional<FileHeader> decode_file_header(std::string_view data) {
  return decode<FileHeader>(data, kFileMagic);
}

std::optional<ChunkHeader> decode_chunk_header(std::string_view data) {
  return decode<ChunkHeader>(data, kChunkMarker);
}

}  // namespace stepscope::format
