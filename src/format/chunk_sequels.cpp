// Joins a chunk's sequels to its records, so that the rest of a reader need not know of them.
#include "format/bits.hpp"
#include "format/chunk.hpp"

namespace stepscope::format {

struct Chunk::Joined {
  class Record {
   public:
    void add(std::string_view first, bool is_edges, ByteReader more) {
      if (bytes_.size() == 0) begin(first, is_edges);
      count_ += more.uint();
      if (is_edges && more.remaining() == 0) malformed("a bit stream is cut off");
      if (is_edges) bytes_.take_back(1);  // the byte that was not yet full
      bytes_.raw(more.raw(more.remaining()));
    }

    [[nodiscard]] bool is_empty() const { return bytes_.size() == 0; }

    std::string_view finish(bool is_edges) {
      ByteWriter head;
      if (is_edges) head.uint(first_id_);
      head.uint(count_);
      if (is_edges) {
        bytes_.fixed(uint64_t{0});
        head.uint(bytes_.size() - kRoomForHead);
      }
      std::ranges::copy(head.view(), bytes_.data() + kRoomForHead - head.size());
      return bytes_.view().substr(kRoomForHead - head.size());
    }

   private:
    static constexpr size_t kRoomForHead = 30;

    void begin(std::string_view first, bool is_edges) {
      bytes_.room(kRoomForHead);
      bytes_.advance(kRoomForHead);
      if (first.empty() && !is_edges) return;
      ByteReader in(first);
      if (is_edges) first_id_ = in.uint();
      count_ = in.uint();
      const std::string_view rows = is_edges ? in.bytes() : in.raw(in.remaining());
      if (is_edges && rows.size() <= kBitPadding) malformed("a bit stream is cut off");
      bytes_.raw(rows.substr(0, rows.size() - (is_edges ? kBitPadding : 0)));
    }

    ByteWriter bytes_;
    uint64_t first_id_ = 0;
    uint64_t count_ = 0;
  };

  std::array<Record, kRecordTypes> records;
};

void Chunk::join(std::string_view sequels) {
  joined_ = std::make_shared<Joined>();
  const int64_t first_now = status.now;
  for (ByteReader all(sequels); all.remaining() > 0; all.fixed<uint32_t>()) {
    all.fixed<char>();
    ByteReader sequel(all.bytes());
    status.now = checked_time(wrapping_add(status.now, sequel.sint()));
    later_times.include(status.now);
    while (sequel.remaining() > 0) {
      const uint64_t tag = sequel.uint();
      const std::string_view news = sequel.bytes();
      if (tag / 2 >= kRecordTypes) continue;
      const auto type = static_cast<RecordType>(tag / 2);
      ByteReader in(news);
      if (type == RecordType::status) {
        later_flags = static_cast<uint8_t>(in.uint());
        later_times.include(wrapping_add(base, in.sint()));
        later_times.include(wrapping_add(base, in.sint()));
        status.dropped = in.uint();
        status.shortened = in.uint();
      } else if (type == RecordType::strings) {  // views of them outlive the chunk
        for (size_t left = in.count(); left > 0; --left) strings.push_back(in.bytes());
      } else if (tag % 2 == 1) {
        bodies_[tag / 2] = news;
        joined_->records[tag / 2] = {};
      } else {
        joined_->records[tag / 2].add(body(type), type == RecordType::edges, in);
      }
    }
  }
  status.wall = wrapping_add(status.wall, status.now - first_now);
  status.monotonic = wrapping_add(status.monotonic, status.now - first_now);
  for (size_t type = 0; type < kRecordTypes; ++type) {
    if (Joined::Record& record = joined_->records[type]; !record.is_empty())
      bodies_[type] = record.finish(static_cast<RecordType>(type) == RecordType::edges);
  }
}

}  // namespace stepscope::format
