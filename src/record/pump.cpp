#include "record/pump.hpp"

namespace stepscope::record {
namespace {

// An idle process still writes this often, so that other hosts can tell it from a dead one.
constexpr int64_t kHeartbeatNs = 10'000'000'000;

}  // namespace

Pump::Pump(std::shared_ptr<Rings> rings, std::string_view checkpoint, std::filesystem::path capture)
    : rings_(std::move(rings)),
      drain_(std::make_unique<journal::Drain>(rings_->journal.view(), checkpoint)),
      file_(std::move(capture), rings_->journal.header().id) {}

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
  if (!unwritten_.empty()) last_chunk_ = now.time;
  return store();
}

int Pump::store() {
  if (pending_ == nullptr) return 0;
  if (!unwritten_.empty()) {
    const int error = file_.append(unwritten_);
    rings_->bytes_written = static_cast<int64_t>(file_.size());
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
  file_.close();
  rings_->journal.release(keep_journal);
}

void Pump::abandon_in_child() {
  file_.close();
  rings_->journal.abandon_in_child();
}

}  // namespace stepscope::record
