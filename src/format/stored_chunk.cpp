#include "format/stored_chunk.hpp"

#include "format/crc32c.hpp"

namespace stepscope::format {
namespace {

constexpr size_t kHeaderSize = sizeof(ChunkHeader);

// 0 unless `bytes` begin with that sequel, whole and sound.
size_t size_of_sequel(std::string_view bytes, uint64_t sequence) {
  if (!bytes.starts_with(kSequelMarker)) return 0;
  try {
    ByteReader in(bytes.substr(1));
    const uint32_t checksum = sequel_checksum(in.bytes(), sequence);
    return in.fixed<uint32_t>() == checksum ? bytes.size() - in.remaining() : 0;
  } catch (const FormatError&) {
    return 0;
  }
}

// `bytes` follow the header.
StoredChunk with_sequels(ChunkHeader header, std::string_view bytes, uint64_t most) {
  size_t size = header.payload_size;
  for (header.sequels = 0; header.sequels < std::min<uint64_t>(most, UINT16_MAX);
       ++header.sequels) {
    const size_t more = size_of_sequel(bytes.substr(size), header.sequence + header.sequels + 1);
    if (more == 0) break;
    size += more;
  }
  return {header, bytes.substr(0, size)};
}

// Does the work of a seal.
StoredChunk summed_up(StoredChunk stored) {
  if (stored.header.sequels == 0) return stored;
  try {
    const Chunk chunk = stored.decode();
    ChunkHeader& header = stored.header;
    header.flags |= chunk.later_flags;
    header.times.include(chunk.later_times.low);
    header.times.include(chunk.later_times.high);
    header.step_count = 0;
    chunk.for_each_step(RecordType::steps, [&](const Step& step) {
      header.steps.include(step.number);
      ++header.step_count;
    });
  } catch (const FormatError&) {  // NOLINT(bugprone-empty-catch): whoever decodes it says so
  }
  return stored;
}

std::optional<FoundChunk> sealed_at(const ChunkHeader& first, std::string_view bytes,
                                    size_t place) {
  std::optional<ChunkHeader> seal = decode_seal(bytes.substr(place));
  if (!seal || seal->sequence != first.sequence || seal->payload_size != place) return std::nullopt;
  seal->codec = first.codec;
  seal->payload_size = first.payload_size;
  seal->payload_checksum = first.payload_checksum;
  return FoundChunk{{*seal, bytes.substr(0, place)}, place + 2 * kHeaderSize};
}

}  // namespace

bool StoredChunk::intact() const {
  return crc32c(payload.substr(0, header.payload_size)) == header.payload_checksum &&
         with_sequels(header, payload, header.sequels).payload.size() == payload.size();
}

StoredChunk StoredChunk::before(uint64_t sequence) const {
  const std::string_view bytes(payload.data() - kHeaderSize, kHeaderSize);
  const ChunkHeader first = decode_chunk_header(bytes).value_or(header);
  return summed_up(with_sequels(first, payload, sequence - header.sequence - 1));
}

std::optional<FoundChunk> find_chunk(std::string_view bytes, size_t likely_size) {
  std::optional<ChunkHeader> header = decode_chunk_header(bytes);
  if (!header || header->payload_size > bytes.size() - kHeaderSize) return std::nullopt;
  header->sequels = 0;
  bytes.remove_prefix(kHeaderSize);
  if ((header->flags & ChunkHeader::kMayGoOn) == 0)
    return FoundChunk{{*header, bytes.substr(0, header->payload_size)},
                      kHeaderSize + header->payload_size};

  const size_t margin = likely_size / 16;
  if (const size_t from = likely_size - margin;
      from >= header->payload_size && from < bytes.size()) {
    const size_t place = bytes.substr(0, likely_size + margin).find(kSealMarker, from);
    if (place != std::string_view::npos) {
      if (auto found = sealed_at(*header, bytes, place)) return found;
    }
  }
  const StoredChunk walked = with_sequels(*header, bytes, UINT16_MAX);
  if (auto found = sealed_at(*header, bytes, walked.payload.size())) return found;
  return FoundChunk{summed_up(walked), kHeaderSize + walked.payload.size(), true};
}

}  // namespace stepscope::format
