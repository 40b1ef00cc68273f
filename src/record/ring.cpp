#include "record/ring.hpp"

#include <algorithm>
#include <cstring>

namespace stepscope::record {
namespace {

constexpr size_t kMaxBacklog = 16384;
constexpr size_t kWordSize = sizeof(uint64_t);

}  // namespace

Ring::Ring(std::shared_ptr<Rings> rings, uint64_t thread, Cursor& cursor)
    : rings_(std::move(rings)), thread_(thread), cursor_(cursor), track_{.id = thread} {
  cursor_.next = nullptr;
}

Ring::~Ring() {
  if (!write_backlog()) {
    rings_->journal.header().dropped += backlog_.size();
    rings_->journal.header().waiting -= backlog_.size();
  }
  if (lane_ != nullptr) lane_->exited = 1;
  cursor_ = {};
}

bool Ring::submit(const Item& item, std::string_view fields) {
  return (write_backlog() && write(item, fields)) || overflow(item, fields);
}

bool Ring::write_backlog() {
  if (backlog_.empty()) return true;
  auto unwritten = backlog_.begin();
  while (unwritten != backlog_.end() && write(unwritten->item, unwritten->fields)) ++unwritten;
  if (unwritten == backlog_.begin()) return false;
  rings_->journal.header().waiting -= static_cast<uint64_t>(unwritten - backlog_.begin());
  backlog_.erase(backlog_.begin(), unwritten);
  return backlog_.empty();
}

bool Ring::overflow(Item item, std::string_view fields) {
  journal::Header& header = rings_->journal.header();
  if (item.role == Role::end) {
    const auto begin = std::find_if(backlog_.rbegin(), backlog_.rend(), [&](const Waiting& other) {
      return other.item.role == Role::begin && other.item.family == item.family &&
             other.item.token == item.token;
    });
    if (begin != backlog_.rend()) {
      backlog_.erase(std::next(begin).base());
      --header.waiting;
      ++header.dropped;
      return false;
    }
  }
  // Begins give way first, so that what has begun can still end.
  if (item.role == Role::droppable ||
      backlog_.size() >= kMaxBacklog * (item.role == Role::end ? 2 : 1)) {
    ++header.dropped;
    return false;
  }
  if (item.ticks == kNow) item.ticks = rings_->clock.ticks();
  backlog_.push_back({.item = item, .fields = std::string(fields)});
  ++header.waiting;
  return true;
}

bool Ring::write(const Item& item, std::string_view fields) {
  if (item.track != track_) {
    track_entry_.clear();
    track_entry_.fixed(journal::Entry::track);
    track_entry_.uint(item.track.id);
    track_entry_.uint(item.track.inherits);
    if (!write_words(journal::kLong, item.ticks, track_entry_.view())) return false;
    track_ = item.track;
  }
  return write_words(item.code, item.ticks, fields);
}

bool Ring::write_words(uint32_t code, uint64_t ticks, std::string_view fields) {
  const size_t words = (fields.size() + kWordSize - 1) / kWordSize;
  if (static_cast<size_t>(page_end_ - cursor_.next) <= words && !secure_pages(words + 1)) {
    return false;
  }
  journal::Word* first = next_word();
  for (; fields.size() >= kWordSize; fields.remove_prefix(kWordSize)) {
    uint64_t word = 0;
    std::memcpy(&word, fields.data(), kWordSize);
    next_word()->store(word, std::memory_order_relaxed);
  }
  if (!fields.empty()) {
    uint64_t word = 0;
    for (size_t i = 0; i < fields.size(); ++i) {
      word |= uint64_t{static_cast<uint8_t>(fields[i])} << (8 * i);
    }
    next_word()->store(word, std::memory_order_relaxed);
  }
  if (ticks == kNow) ticks = rings_->clock.ticks();
  first->store(journal::first_word(ticks, code | static_cast<uint32_t>(words)),
               std::memory_order_release);
  return true;
}

// An entry is written whole or not at all, so its pages are taken first.
bool Ring::secure_pages(size_t words) {
  if (lane_ == nullptr) {
    lane_ = rings_->open_lane(thread_);
    if (lane_ == nullptr) return false;
    enter_page(lane_->first_page);
  }
  const auto room = static_cast<size_t>(page_end_ - cursor_.next);
  while (room + spare_pages_.size() * journal::kLinkWord < words) {
    const std::optional<uint32_t> page = rings_->take_page();
    if (!page) {
      for (const uint32_t spare : spare_pages_) rings_->give_back(spare);
      spare_pages_.clear();
      return false;
    }
    spare_pages_.push_back(*page);
  }
  return true;
}

journal::Word* Ring::next_word() {
  if (cursor_.next == page_end_) [[unlikely]] {
    page_end_->store(spare_pages_.back() + 1, std::memory_order_release);
    enter_page(spare_pages_.back());
    spare_pages_.pop_back();
  }
  return cursor_.next++;
}

void Ring::enter_page(uint32_t page) {
  cursor_.next = rings_->journal.view().page(page);
  page_end_ = cursor_.next + journal::kLinkWord;
}

}  // namespace stepscope::record
