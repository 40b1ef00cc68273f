#include "read/capture.hpp"

#include <algorithm>
#include <ranges>

#include "journal/recovery.hpp"

namespace stepscope::read {
namespace {

namespace fs = std::filesystem;

uint64_t sequence_of(const ChunkRef& chunk) { return chunk.header.sequence; }

bool lacks_scopes(const ChunkRef& chunk) {
  return (chunk.header.flags & format::ChunkHeader::kLacksScopes) != 0;
}

// What a framework says of its ranks counts for more than the launcher's variables. The process
// that joined the group is a rank, even if it began as a worker.
void adopt_group(format::Properties& properties) {
  const auto group = properties.find("group");
  if (group == properties.end()) return;
  std::vector<std::string> fields;
  for (const auto field : group->second | std::views::split(' ')) {
    fields.emplace_back(field.begin(), field.end());
  }
  if (fields.size() < 3) return;
  properties["rank"] = fields[0];
  properties["world_size"] = fields[1];
  if (properties["pid"] == fields[2]) properties["role"] = "main";
}

}  // namespace

Capture::Capture(const fs::path& path) : path_(path) {
  if (path.extension() == format::kTailSuffix) path_.replace_extension(format::kCaptureSuffix);
  load();

  const auto journal = properties_.find("journal");
  if (bytes_ && bytes_->id && journal != properties_.end() && !has_ended()) {
    const auto recovered = journal::recover(journal->second, *bytes_->id, path_);
    // The process may have written more meanwhile, and the tail follows that.
    load();
    if (recovered) alive_ = recovered->alive;
    if (recovered && !recovered->tail.empty() && !has_ended()) {
      CaptureBytes tail{std::string_view(recovered->tail)};
      const bool overtaken =
          !chunks_.empty() && sequence_of(chunks_.back()) > sequence_of(tail.chunks.back());
      if (!overtaken) add_tail(std::move(tail));
      has_tail_ = true;
    }
  }

  const fs::path saved = fs::path(path_).replace_extension(format::kTailSuffix);
  if (std::error_code ignored; !tail_ && fs::exists(saved, ignored)) {
    try {
      add_tail(CaptureBytes(saved));
    } catch (const ReadError& error) {
      failure_ = std::string("its tail is unreadable: ") + error.what();
    }
  }
  if (chunks_.empty()) throw ReadError(failure_.empty() ? "all of it is damaged" : failure_);
  add_segments();
  index_measures();
}

// After the capture: the writer may be deleting them, but it adds to them first.
void Capture::add_segments() {
  if (std::ranges::none_of(chunks_, lacks_scopes)) return;
  std::error_code error;
  const fs::path directory = fs::path(path_).replace_extension(format::kScopesSuffix);
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    try {
      const CaptureBytes& segment = segments_.emplace_back(entry->path());
      if (bytes_ && bytes_->id && segment.id != bytes_->id) continue;
      for (const ChunkRef& whole : segment.chunks) {
        const auto lean = std::ranges::lower_bound(chunks_, sequence_of(whole), {}, sequence_of);
        if (lean == chunks_.end() || sequence_of(*lean) != sequence_of(whole)) continue;
        if (lacks_scopes(*lean) && whole.header.codec == 0 && whole.intact()) *lean = whole;
        segment.release_pages(whole.payload);
      }
    } catch (const ReadError&) {
      continue;  // its steps are then stated to have no scopes
    }
  }
  for (const ChunkRef& chunk : chunks_ | std::views::filter(lacks_scopes)) {
    scopes_lost_until_ = chunk.header.times.high;
  }
}

void Capture::index_measures() {
  constexpr size_t kBlockSize = 512;
  for (size_t index = 0; index < chunks_.size(); ++index) {
    const format::ChunkHeader& header = chunks_[index].header;
    if ((header.flags & format::ChunkHeader::kHasMeasures) == 0) continue;
    if (measure_blocks_.empty() || measure_blocks_.back().chunks.size() == kBlockSize) {
      measure_blocks_.emplace_back();
    }
    measure_blocks_.back().times.include(header.times.low);
    measure_blocks_.back().times.include(header.times.high);
    measure_blocks_.back().chunks.push_back(index);
  }
}

std::vector<size_t> Capture::chunks_with_measures(format::Range times) const {
  std::vector<size_t> found;
  for (const MeasureBlock& block : measure_blocks_) {
    if (!block.times.overlaps(times)) continue;
    std::ranges::copy_if(block.chunks, std::back_inserter(found),
                         [&](size_t index) { return chunks_[index].header.times.overlaps(times); });
  }
  return found;
}

void Capture::correct_clock(int64_t ahead) {
  clock_ahead_ = ahead;
  for (ChunkRef& chunk : chunks_) {
    format::Range& times = chunk.header.times;
    if (times.empty()) continue;
    times = {format::wrapping_sub(times.low, ahead), format::wrapping_sub(times.high, ahead)};
  }
  if (scopes_lost_until_) scopes_lost_until_ = format::wrapping_sub(*scopes_lost_until_, ahead);
  measure_blocks_.clear();
  index_measures();
}

void Capture::release_pages() const {
  if (bytes_) bytes_->release_pages();
  for (const CaptureBytes& segment : segments_) segment.release_pages();
}

void Capture::load() {
  try {
    bytes_.emplace(path_);
  } catch (const ReadError& error) {
    failure_ = error.what();
  }
  index_chunks();
}

void Capture::add_tail(CaptureBytes tail) {
  if (bytes_ && bytes_->id && tail.id != bytes_->id) throw ReadError("it is another capture's");
  if (!std::ranges::all_of(tail.chunks, &ChunkRef::intact)) throw ReadError("it is damaged");
  tail_ = std::move(tail);
  // A process may die before its capture has a chunk.
  if (!bytes_ && sequence_of(tail_->chunks.front()) == 0) failure_.clear();
  has_tail_ = true;
  index_chunks();
}

void Capture::index_chunks() {
  chunks_.clear();
  for (const auto* source : {&tail_, &bytes_}) {
    if (*source) chunks_.insert(chunks_.end(), (*source)->chunks.begin(), (*source)->chunks.end());
  }
  std::ranges::stable_sort(chunks_, {}, sequence_of);
  chunks_.erase(std::ranges::unique(chunks_, {}, sequence_of).begin(), chunks_.end());
  checked_ = std::vector<std::atomic<bool>>(chunks_.size());
  damaged_.clear();

  while (!chunks_.empty() && !with_chunk(last(), [](const format::Chunk&) {})) chunks_.pop_back();
  for (size_t index = chunks_.size(); index-- > 0;) {
    if ((chunks_[index].header.flags & format::ChunkHeader::kHasProperties) != 0 &&
        with_chunk(index, [&](const format::Chunk& chunk) { properties_ = chunk.properties(); })) {
      break;
    }
  }
  adopt_group(properties_);
}

bool Capture::has_ended() const {
  bool ended = false;
  if (!chunks_.empty()) {
    with_chunk(last(), [&](const format::Chunk& chunk) { ended = chunk.ending().has_value(); });
  }
  return ended;
}

void Capture::check(size_t index) const {
  if (checked_[index].load(std::memory_order_relaxed)) return;
  if (chunks_[index].header.codec != 0) format::malformed("its codec needs a newer stepscope");
  if (!chunks_[index].intact()) format::malformed("wrong checksum");
  checked_[index].store(true, std::memory_order_relaxed);
}

void Capture::note_damage(size_t index, std::string_view why) const {
  const std::scoped_lock lock(mutex_);
  if (damaged_.empty()) first_damage_ = why;
  damaged_.insert(sequence_of(chunks_[index]));
}

std::vector<std::string> Capture::warnings() const {
  std::vector<std::string> warnings;
  const auto add = [&](const std::string& text) {
    warnings.push_back(path_.filename().string() + ": " + text);
  };
  const auto count = [](size_t number, const char* noun) {
    return std::to_string(number) + " " + noun + (number == 1 ? "" : "s");
  };
  if (!failure_.empty()) add(failure_);
  if (bytes_ && bytes_->skipped > 0) add("skipped " + count(bytes_->skipped, "damaged byte"));
  if (bytes_ && bytes_->cut_off > 0 && !has_tail_ && alive_ != true) {
    add("it is cut off or damaged at the end; skipped " + count(bytes_->cut_off, "byte"));
  }
  if (const uint64_t missing = sequence_of(chunks_.back()) - last(); missing > 0) {
    add(count(missing, "chunk") + " missing");
  }
  const std::scoped_lock lock(mutex_);
  if (!damaged_.empty()) {
    add("skipped " + count(damaged_.size(), "damaged chunk") + " (" + first_damage_ + ")");
  }
  return warnings;
}

}  // namespace stepscope::read
