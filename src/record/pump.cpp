#include "record/pump.hpp"

#include <cerrno>
#include <utility>

#include "format/without_scopes.hpp"
#include "os/process.hpp"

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
  const bool urgent = everything || rings_->filling_up();
  rings_->begin_pass();
  behind_ = false;
  if (!has_a_capture(urgent)) return 0;
  const int error = pass(everything, ending);
  if (error != ENOENT || !start_up_.is_kept()) return error;
  return has_a_capture(urgent) ? pass(everything, ending) : 0;  // it was deleted just now
}

// False while one that the program has cleared away is not to be made again yet.
bool Pump::has_a_capture(bool urgent) {
  if (!start_up_.is_kept() || !file_.is_deleted()) return true;
  const bool restores =
      start_up_.is_time_to_restore(rings_->steps_begun, os::monotonic_ns()) || urgent;
  rings_->journal.header().awaits_capture = restores ? 0 : 1;
  if (!restores) return false;
  start_up_.note_restored();
  file_.forget();
  if (segments_) segments_->forget_deleted();
  unwritten_start_up_ = start_up_.chunks();
  return true;
}

int Pump::pass(bool everything, const std::optional<format::Ending>& ending) {
  if (const int error = store(); error != 0 || has_drained_ending_) return error;
  has_drained_ending_ = ending.has_value();
  const journal::Anchor now = rings_->clock.anchor();
  pending_ = &drain_->run({.now = now,
                           .ending = ending,
                           .even_if_idle = now.time - last_chunk_ >= kHeartbeatNs,
                           .everything = everything,
                           .may_go_on = !segments_});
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

int Pump::write() {
  int error = unwritten_start_up_.empty() ? 0 : file_.append(unwritten_start_up_);
  // Scopes first, so that a reader who finds the lean chunk finds the whole one too.
  if (error == 0 && segments_ && !unwritten_scopes_.empty())
    error = segments_->append(unwritten_scopes_);
  if (const std::string_view chunk = unwritten_; error == 0 && !chunk.empty()) {
    error = file_.append(unwritten_);
    if (error == 0) start_up_.add(chunk, pending_->steps);
  }
  if (start_up_.is_kept() && file_.pins_its_folder()) {  // the program may yet want to clear it
    file_.close();
    if (segments_) segments_->close();
  }
  rings_->bytes_written =
      static_cast<int64_t>(file_.size() + (segments_ ? segments_->bytes_written() : 0));
  return error;
}

int Pump::store() {
  if (const int error = write(); error != 0 || pending_ == nullptr) return error;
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
