// A chunk where it lies in a file, with its sequels.
#pragma once

#include "format/chunk.hpp"
#include "format/framing.hpp"

namespace stepscope::format {

struct StoredChunk {
  // Its size and checksum are the first part's. The rest also covers the sequels.
  ChunkHeader header;
  std::string_view payload;  // with the sequels

  [[nodiscard]] uint64_t last_sequence() const { return header.sequence + header.sequels; }
  [[nodiscard]] bool intact() const;
  [[nodiscard]] Chunk decode(int64_t clock_ahead = 0) const {
    return Chunk(payload.substr(0, header.payload_size), clock_ahead,
                 payload.substr(header.payload_size));
  }

  // As it was before the sequel with that number.
  [[nodiscard]] StoredChunk before(uint64_t sequence) const;
};

struct FoundChunk {
  StoredChunk chunk;
  size_t size = 0;       // with its header and seal
  bool is_open = false;  // more sequels may come
};

// The chunk at the start of `bytes`, whose payload is not checked. A good `likely_size` spares the
// walk from sequel to sequel.
std::optional<FoundChunk> find_chunk(std::string_view bytes, size_t likely_size = 0);

}  // namespace stepscope::format
