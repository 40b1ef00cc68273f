#include "record/pump.hpp"

#include <utility>

#include "format/without_scopes.hpp"

namespace stepscope::record {
namespace {

// An idle process still writes this often, so that other hosts can tell it from a dead one.
constexpr int64_t kHeartbeatNs = 10'000'000'000;

}  // namespace

Pump::Pump(std::shared_ptr<Rings> rings, std::string_view checkpoint, std::filesystem::path capture,
           size_t scopes_cap)
    : rings_(std::move(rings)),
      drain_(std::make_unique<journal::Drain>(rings_->journal.view(), checkpoint)),
      file_(std::move(capture), rings_->journal.header().id) {
  if (scopes_cap > 0) segments_.emplace(file_.path(), rings_->journal.header().id, scopes_cap);
}

int Pump::run(bool everything, const std::optional<format::Ending>& ending) {
  rings_->begin_pass();
  behind_ = false;
  if (const int error = store(); error != 0) return error;
  const journal::Anchor now = rings_->clock.anchor();
  pending_ = &drain_->run({.now = now,
                           .ending = ending,
                           .even_if_idle = now.time - last_chunk_ >= kHeartbeatNs,
                           .everything = everything});
  unwritten_ = pending_->chunk;
  if (unwritten_.empty()) return store();
  last_chunk_ = now.time;
  if (segments_) lean_chunk_ = format::without_scopes(unwritten_);
  if (segments_ && lean_chunk_) {
    segments_->make_room(unwritten_.size());
    unwritten_scopes_ = std::exchange(unwritten_, *lean_chunk_);
  }
  return store();
}

int Pump::store() {
  if (pending_ == nullptr) return 0;
  if (!unwritten_.empty()) {
    // Scopes first, so that a reader who finds the lean chunk finds the whole one too.
    int error = segments_ && !unwritten_scopes_.empty() ? segments_->append(unwritten_scopes_) : 0;
    if (error == 0) error = file_.append(unwritten_);
    rings_->bytes_written =
        static_cast<int64_t>(file_.size() + (segments_ ? segments_->bytes_written() : 0));
    if (error != 0) return error;
  }
  rings_->journal.commit(pending_->checkpoint);
  rings_->recycle(pending_->pages, pending_->lanes);
  behind_ = pending_->behind;
  pending_ = nullptr;
  return 0;
}

void Pump::close(bool keep_journal) {
  pending_ = nullptr;
  drain_.reset();
  if (segments_) segments_->close();
  file_.close();
  rings_->journal.release(keep_journal);
}

void Pump::abandon_in_child() {
  if (segments_) segments_->close();
  file_.close();
  rings_->journal.abandon_in_child();
}

}  // namespace stepscope::record
