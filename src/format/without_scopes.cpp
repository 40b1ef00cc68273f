#include "format/without_scopes.hpp"

#include <algorithm>
#include <unordered_set>

#include "format/chunk.hpp"
#include "format/framing.hpp"

namespace stepscope::format {
namespace {

using enum RecordType;

// Scopes' args may be most of a chunk. The others keep their indexes.
void write_needed_strings(const Chunk& chunk, ByteWriter& out) {
  std::unordered_set<const char*> needed;
  for (const Track& track : chunk.tracks) needed.insert(track.name.data());
  for (const Series& row : chunk.series) needed.insert({row.name.data(), row.unit.data()});
  for (const Event& event : chunk.events()) needed.insert({event.name.data(), event.args.data()});
  for (const Stack& stack : chunk.stacks()) {
    needed.insert(stack.thread.data());
    for (const Frame& frame : stack.frames)
      needed.insert({frame.file.data(), frame.function.data()});
  }
  for (const RecordType type : {steps, open_steps}) {
    chunk.for_each_step(type,
                        [&](const Step& step) { needed.insert(chunk.strings[step.name].data()); });
  }
  size_t count = chunk.strings.size();
  while (count > 0 && !needed.contains(chunk.strings[count - 1].data())) --count;
  out.uint(count);
  for (size_t index = 0; index < count; ++index) {
    out.bytes(needed.contains(chunk.strings[index].data()) ? chunk.strings[index] : "");
  }
}

}  // namespace

std::optional<std::string> without_scopes(std::string_view chunk) {
  std::optional<ChunkHeader> header = decode_chunk_header(chunk);
  if (!header) malformed("a chunk has no header");
  const Chunk whole(chunk.substr(sizeof(ChunkHeader)));
  bool has_scopes = false;
  for (size_t type = 0; type < kRecordTypes; ++type)
    has_scopes |=
        has_trait(type, trait::kOfScopes) && !whole.body(static_cast<RecordType>(type)).empty();
  if (!has_scopes) return std::nullopt;
  ByteWriter texts;
  write_needed_strings(whole, texts);
  ByteWriter out;
  for (size_t number = 0; number < kRecordTypes; ++number) {
    const auto type = static_cast<RecordType>(number);
    if (whole.body(type).empty() || has_trait(number, trait::kOfScopes)) continue;
    out.uint(number);
    out.bytes(type == strings ? texts.view() : whole.body(type));
  }
  header->flags = static_cast<uint8_t>((header->flags & ~ChunkHeader::kHasMeasures) |
                                       ChunkHeader::kLacksScopes);
  return encode_chunk_header(*header, out.view()).append(out.view());
}

}  // namespace stepscope::format
