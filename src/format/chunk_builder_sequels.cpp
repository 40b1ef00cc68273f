// A chunk that has little beside its names goes on in sequels, which have only what is new.
#include "format/chunk_builder.hpp"

namespace stepscope::format {
namespace {

// Damage costs a whole chunk, and a reader decodes a whole one to find a step.
constexpr int64_t kLongestChunk = 128'000'000'000;
constexpr size_t kMostSequels = 1000;
constexpr size_t kFullChunk = 40 << 10;
constexpr size_t kFullPerNames = 8;

// An append this large can afford to stand alone.
constexpr size_t kLargeAppend = 4 << 10;
constexpr size_t kLargePerNames = 2;

// Names that are made anew for each step gain nothing by being kept.
constexpr size_t kMostNames = 2 << 20;
constexpr size_t kMostStrings = 8192;

}  // namespace

bool ChunkBuilder::has_changed(size_t type) {
  return has_trait(type, trait::kReplaced) && !table(type).rows.starts_with(stored_[type].rows);
}

bool ChunkBuilder::is_worth_going_on(const Status& status) {
  size_t names = 0;
  size_t added = 0;
  for (size_t type = 0; type < kRecordTypes; ++type) {
    if (has_trait(type, trait::kNames)) names += table(type).rows.size();
    if (has_trait(type, trait::kNews)) added += table(type).rows.size() - stored_[type].size;
  }
  if (names >= kMostNames || strings_.size() >= kMostStrings) return false;
  const auto tracks = static_cast<size_t>(RecordType::tracks);
  added += table(tracks).rows.size() - (has_changed(tracks) ? 0 : stored_[tracks].size);
  return status.now - base_ < kLongestChunk && header_.sequels < kMostSequels &&
         added < std::max(kLargeAppend, kLargePerNames * names) &&
         header_.payload_size < std::max(kFullChunk, kFullPerNames * names);
}

void ChunkBuilder::note_stored(const Status& status) {
  for (size_t type = 0; type < kRecordTypes; ++type) {
    const auto [count, rows] = table(type);
    stored_[type].count = count;
    stored_[type].size = rows.size();
    if (has_trait(type, trait::kReplaced)) stored_[type].rows = rows;
  }
  stored_header_ = header_;
  stored_status_ = status;
}

void ChunkBuilder::go_on() {
  in_sequel_ = true;
  for (const RecordType type : {RecordType::tracks, RecordType::open_steps, RecordType::open_spans})
    rows(type).clear(base_);
}

void ChunkBuilder::write_news(size_t type, ByteWriter& out) {
  auto [count, rows] = table(type);
  const Stored& stored = stored_[type];
  const bool replaces = has_changed(type);
  if (!replaces && count == stored.count) return;
  if (static_cast<RecordType>(type) == RecordType::edges)
    rows = edges_.bits().substr(0, rows.size() + 1);
  scratch_.clear();
  scratch_.uint(count - (replaces ? 0 : stored.count));
  scratch_.raw(rows.substr(replaces ? 0 : stored.size));
  out.uint(2 * type + (replaces ? 1 : 0));
  out.bytes(scratch_.view());
}

void ChunkBuilder::write_sequel(uint64_t sequence, const Status& status) {
  sequel_.clear();
  sequel_.sint(status.now - stored_status_.now);
  if (header_.flags != stored_header_.flags || header_.times.low != stored_header_.times.low ||
      header_.times.high > status.now || status.dropped != stored_status_.dropped ||
      status.shortened != stored_status_.shortened) {
    scratch_.clear();
    scratch_.uint(header_.flags);
    scratch_.sint(header_.times.low - base_);
    scratch_.sint(header_.times.high - base_);
    scratch_.uint(status.dropped);
    scratch_.uint(status.shortened);
    sequel_.uint(2 * static_cast<uint64_t>(RecordType::status) + 1);
    sequel_.bytes(scratch_.view());
  }
  for (size_t type = 0; type < kRecordTypes; ++type) write_news(type, sequel_);

  out_.fixed(kSequelMarker);
  out_.bytes(sequel_.view());
  out_.fixed(sequel_checksum(sequel_.view(), sequence));
  ++header_.sequels;
  header_.payload_size += static_cast<uint32_t>(out_.size());
}

std::string ChunkBuilder::seal() const { return header_.sequels > 0 ? encode_seal(header_) : ""; }

}  // namespace stepscope::format
