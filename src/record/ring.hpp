#pragma once

#include <memory>
#include <string>
#include <vector>

#include "journal/entries.hpp"
#include "record/rings.hpp"

namespace stepscope::record {

// All that the fast path of a scope touches. It may store at `next` while that is below `limit`.
struct Cursor {
  journal::Word* next = nullptr;
  journal::Word* limit = nullptr;
  uint64_t track_bits = 0;  // a token of the current track, without its key
  uint32_t recording = 0;
};

struct TrackRef {
  uint64_t id = 0;
  uint64_t inherits = 0;
  bool operator==(const TrackRef&) const = default;
};

// One thread's ring in one recording.
//
// When it is full, begins and ends wait in a backlog, with their true times, and an end cancels a
// begin that is still waiting. So only whole intervals are dropped, and nesting holds.
class Ring {
 public:
  enum class Role : uint8_t { begin, end, droppable, essential };
  enum class Family : uint8_t { none, scope, span, step };
  static constexpr uint64_t kNow = 0;

  struct Item {
    Role role = Role::droppable;
    Family family = Family::none;
    uint64_t token = 0;
    uint64_t ticks = kNow;
    uint32_t code = journal::kLong;
    TrackRef track;
  };

  Ring(std::shared_ptr<Rings> rings, uint64_t thread, Cursor& cursor);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  // False if it was dropped, alone or with its begin.
  bool submit(const Item& item, std::string_view fields = {});
  bool write_backlog();

  // Where the fast path must stop; null while it may not run at all.
  [[nodiscard]] journal::Word* fast_limit() const {
    return backlog_.empty() && track_.id == thread_ && rings_->clock.uses_cpu_counter() ? page_end_
                                                                                        : nullptr;
  }

  [[nodiscard]] Rings& shared() const { return *rings_; }

 private:
  struct Waiting {
    Item item;
    std::string fields;
  };

  bool write(const Item& item, std::string_view fields);
  bool write_words(uint32_t code, uint64_t ticks, std::string_view fields);
  bool secure_pages(size_t words);
  journal::Word* next_word();
  void enter_page(uint32_t page);
  bool overflow(Item item, std::string_view fields);

  std::shared_ptr<Rings> rings_;
  uint64_t thread_;
  Cursor& cursor_;
  journal::Lane* lane_ = nullptr;
  journal::Word* page_end_ = nullptr;
  TrackRef track_;
  std::vector<uint32_t> spare_pages_;
  std::vector<Waiting> backlog_;
  format::ByteWriter track_entry_;
};

}  // namespace stepscope::record
