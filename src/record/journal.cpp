#include "record/journal.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "format/chunk_builder.hpp"
#include "record/identity.hpp"
#include "record/problem.hpp"

namespace stepscope::record {
namespace {

using journal::kPageSize;

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kPlainMemory = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr size_t kFirstAreaSize = 2 * kPageSize;

// DataLoaders need shared memory too, and die without it.
bool leaves_room(int fd, size_t size) {
  constexpr size_t kLeftForOthers = 16 << 20;
  struct statvfs info{};
  if (fstatvfs(fd, &info) != 0 || info.f_blocks == 0) return true;
  const size_t margin = std::min<size_t>(kLeftForOthers, info.f_blocks * info.f_frsize / 4);
  return info.f_bavail * info.f_frsize >= size + margin;
}

}  // namespace

std::string journal_name(const format::CaptureId& id) {
  return std::string(journal::kPrefix).append(to_hex(id)).append(journal::kSuffix);
}

Journal::Journal(const Plan& plan) {
  const size_t size = journal::kPagesOffset + plan.max_pages * kPageSize;
  if (!plan.path.empty() && !create_file(plan, size)) {
    error_ = errno;
    if (file_) unlink(plan.path.c_str());
    file_.close();
    path_.clear();
  }
  if (path_.empty()) memory_ = os::Mapping(size, kReadWrite, kPlainMemory);
  if (!memory_) throw StartError(ENOMEM, "cannot map memory for the recorder");
  memory_.keep_from_children();
  header().id = plan.id;
  plan.capture.string().copy(header().capture_path.data(), header().capture_path.size());
}

bool Journal::create_file(const Plan& plan, size_t size) {
  // The lock is how others tell that this process lives.
  if (!file_.open(plan.path.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600) ||
      flock(file_.get(), LOCK_EX) != 0) {
    return false;
  }
  path_ = plan.path;
  memory_ = os::Mapping(size, kReadWrite, MAP_SHARED, file_.get());
  return memory_ && reserve(0, journal::kHeaderArea.size) && reserve_pages(0, plan.first_pages) &&
         reserve_lanes(1) && reserve_area(journal::kSiteArea, sites_reserved_, kFirstAreaSize) &&
         reserve_area(journal::kCheckpointAreas[0], checkpoints_reserved_[0], kFirstAreaSize) &&
         reserve_area(journal::kCheckpointAreas[1], checkpoints_reserved_[1], kFirstAreaSize);
}

bool Journal::reserve(size_t offset, size_t size) {
  const std::scoped_lock lock(mutex_);
  if (released_) return false;
  if (path_.empty()) return true;
  errno = ENOSPC;
  return file_.status() && os::within_file_size_limit(offset + size) &&
         leaves_room(file_.get(), size) && memory_.reserve(file_.get(), offset, size);
}

bool Journal::reserve_area(const journal::Area& area, size_t& reserved, size_t needed) {
  if (needed <= reserved) return true;
  const size_t wanted = std::min(std::bit_ceil(std::max(needed, kPageSize)), area.size);
  if (needed > wanted || !reserve(area.offset + reserved, wanted - reserved)) return false;
  reserved = wanted;
  return true;
}

bool Journal::reserve_pages(size_t first, size_t count) {
  return first + count <= view().pages() &&
         reserve(journal::kPagesOffset + first * kPageSize, count * kPageSize);
}

bool Journal::reserve_lanes(size_t count) {
  return reserve_area(journal::kLaneArea, lanes_reserved_, count * sizeof(journal::Lane));
}

bool Journal::store_sites(std::string_view all_sites) {
  if (!reserve_area(journal::kSiteArea, sites_reserved_, all_sites.size())) return false;
  const size_t stored = header().sites_size;
  all_sites.copy(view().at(journal::kSiteArea) + stored, std::string_view::npos, stored);
  header().sites_size = all_sites.size();
  return true;
}

void Journal::commit(std::string_view checkpoint) {
  const size_t slot = (header().commits + 1) % 2;
  const journal::Area& area = journal::kCheckpointAreas[slot];
  if (!reserve_area(area, checkpoints_reserved_[slot], checkpoint.size())) checkpoint = {};
  std::ranges::copy(checkpoint, view().at(area));
  header().checkpoint_size[slot] = checkpoint.size();
  ++header().commits;
  header().magic = journal::kMagic;
}

void Journal::note_ending(const format::Ending& ending) const {
  format::Ending shortened = ending;
  shortened.message.resize(std::min(ending.message.size(), header().ending.size() - 64));
  format::ByteWriter out;
  format::write_ending(out, shortened);
  std::ranges::copy(out.view(), header().ending.begin());
  header().ending_size = out.size();
}

void Journal::release(bool keep_file) {
  const std::scoped_lock lock(mutex_);
  released_ = true;
  if (!keep_file && !path_.empty()) unlink(path_.c_str());
  // If this fails, the old mapping stays, which is as safe.
  std::ignore = mmap(memory_.data(), memory_.size(), kReadWrite, kPlainMemory | MAP_FIXED, -1, 0);
  file_.close();
}

}  // namespace stepscope::record
