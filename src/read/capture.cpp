#include "read/capture.hpp"

#include <algorithm>
#include <ranges>

#include "journal/recovery.hpp"

namespace stepscope::read {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBlockSize = 512;

uint64_t sequence_of(const ChunkRef& chunk) { return chunk.header.sequence; }

bool lacks_scopes(const ChunkRef& chunk) {
  return (chunk.header.flags & format::ChunkHeader::kLacksScopes) != 0;
}

void move_back(format::Range& times, int64_t by) {
  if (!times.empty())
    times = {format::wrapping_sub(times.low, by), format::wrapping_sub(times.high, by)};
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
  try {
    bytes_.emplace(path_);
  } catch (const base::ReadError& error) {
    failure_ = error.what();
  }
  index_chunks();
  join_the_rest();
}

void Capture::refresh() {
  if (!bytes_ || !bytes_->id || bytes_->end == 0) return;
  if (lacks_scopes_) {  // the writer deletes segments
    settled_ = appends_ = 0;
    chunks_.clear();
    segments_.clear();
    scopes_lost_until_.reset();
  }
  alive_.reset();
  read_more();
  join_the_rest();
}

// A chunk that was open is read again, with the sequels that it has gained.
void Capture::add_more(CaptureBytes more) {
  CaptureBytes& before = later_bytes_.empty() ? *bytes_ : later_bytes_.back();
  if (before.ends_open) {
    if (more.ends_open &&
        more.chunks.back().last_sequence() == before.chunks.back().last_sequence())
      return;
    before.chunks.pop_back();
    before.ends_open = false;
    if (before.chunks.empty() && !later_bytes_.empty()) later_bytes_.pop_back();
  }
  later_bytes_.push_back(std::move(more));
}

void Capture::read_more() {
  try {
    CaptureBytes more(path_, (later_bytes_.empty() ? *bytes_ : later_bytes_.back()).end);
    bytes_->skipped += more.skipped;
    bytes_->cut_off = more.cut_off;
    if (!more.chunks.empty()) add_more(std::move(more));
  } catch (const base::ReadError& error) {
    failure_ = error.what();
  }
  // An earlier tail stays until the capture has caught up with it.
  if (tail_ && !later_bytes_.empty() &&
      later_bytes_.back().chunks.back().last_sequence() >= sequence_of(tail_->chunks.front())) {
    tail_.reset();
    has_tail_ = false;
  }
  index_chunks();
}

void Capture::read_journal() {
  const auto journal = properties_.find("journal");
  if (!bytes_ || !bytes_->id || journal == properties_.end() || has_ended()) return;
  const auto recovered = journal::recover(journal->second, *bytes_->id, path_);
  // The process may have written more meanwhile, and the tail follows that.
  read_more();
  if (recovered) alive_ = recovered->alive;
  if (!recovered || recovered->tail.empty() || has_ended()) return;
  CaptureBytes tail{std::string_view(recovered->tail)};
  const bool overtaken =
      !chunks_.empty() && chunks_.back().last_sequence() > sequence_of(tail.chunks.back());
  if (!overtaken) add_tail(std::move(tail));
  has_tail_ = true;
}

void Capture::join_the_rest() {
  read_journal();
  const fs::path saved = fs::path(path_).replace_extension(format::kTailSuffix);
  if (std::error_code ignored; !(tail_ && alive_) && fs::exists(saved, ignored)) {
    try {
      add_tail(CaptureBytes(saved));
    } catch (const base::ReadError& error) {
      failure_ = std::string("its tail is unreadable: ") + error.what();
    }
  }
  if (chunks_.empty()) throw base::ReadError(failure_.empty() ? "all of it is damaged" : failure_);
  if (lacks_scopes_) add_segments();
}

// After the capture: the writer may be deleting them, but it adds to them first.
void Capture::add_segments() {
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
        if (lacks_scopes(*lean) && whole.header.codec == 0 && whole.intact()) {
          *lean = whole;
          move_back(lean->header.times, clock_ahead_);
        }
        segment.release_pages(whole.payload);
      }
      segment.release_pages();
    } catch (const base::ReadError&) {
      continue;  // its steps are then stated to have no scopes
    }
  }
  for (const ChunkRef& chunk : chunks_ | std::views::filter(lacks_scopes)) {
    scopes_lost_until_ = chunk.header.times.high;
  }
  index_times(0);
}

void Capture::index_times(size_t from) {
  block_times_.resize(from / kBlockSize);
  for (size_t index = block_times_.size() * kBlockSize; index < chunks_.size(); ++index) {
    if (index % kBlockSize == 0) block_times_.emplace_back();
    const format::ChunkHeader& header = chunks_[index].header;
    has_measures_ |= (header.flags & format::ChunkHeader::kHasMeasures) != 0;
    lacks_scopes_ |= lacks_scopes(chunks_[index]);
    if (header.times.empty()) continue;
    block_times_.back().include(header.times.low);
    block_times_.back().include(header.times.high);
  }
}

std::vector<size_t> Capture::chunks_in(format::Range times) const {
  std::vector<size_t> found;
  for (size_t block = 0; block < block_times_.size(); ++block) {
    if (!block_times_[block].overlaps(times)) continue;
    const size_t end = std::min((block + 1) * kBlockSize, chunks_.size());
    for (size_t index = block * kBlockSize; index < end; ++index) {
      if (chunks_[index].header.times.overlaps(times)) found.push_back(index);
    }
  }
  return found;
}

std::vector<size_t> Capture::chunks_with_measures(format::Range times) const {
  std::vector<size_t> found = chunks_in(times);
  std::erase_if(found, [&](size_t index) {
    return (chunks_[index].header.flags & format::ChunkHeader::kHasMeasures) == 0;
  });
  return found;
}

void Capture::correct_clock(int64_t ahead) {
  clock_ahead_ = ahead;
  for (ChunkRef& chunk : chunks_) move_back(chunk.header.times, ahead);
  if (scopes_lost_until_) scopes_lost_until_ = format::wrapping_sub(*scopes_lost_until_, ahead);
  index_times(0);
}

void Capture::release_pages() const {
  if (bytes_) bytes_->release_pages();
  for (const CaptureBytes& segment : segments_) segment.release_pages();
}

void Capture::add_tail(CaptureBytes tail) {
  if (bytes_ && bytes_->id && tail.id != bytes_->id)
    throw base::ReadError("it is another capture's");
  if (!std::ranges::all_of(tail.chunks, &ChunkRef::intact)) throw base::ReadError("it is damaged");
  tail_ = std::move(tail);
  // A process may die before its capture has a chunk.
  if (!bytes_ && sequence_of(tail_->chunks.front()) == 0) failure_.clear();
  has_tail_ = true;
  settled_ = std::min(settled_, sequence_of(tail_->chunks.front()));
  index_chunks();
}

// The process may have stored a sequel and died before its journal knew. The tail has that too.
void Capture::cut_before_tail(size_t from) {
  const uint64_t first = sequence_of(tail_->chunks.front());
  for (ChunkRef& chunk : chunks_ | std::views::drop(from)) {
    if (sequence_of(chunk) < first && chunk.last_sequence() >= first) chunk = chunk.before(first);
  }
}

void Capture::index_chunks() {
  const auto unsettled = std::ranges::lower_bound(chunks_, settled_, {}, sequence_of);
  for (auto chunk = unsettled; chunk != chunks_.end(); ++chunk)
    appends_ -= chunk->header.sequels + 1U;
  chunks_.erase(unsettled, chunks_.end());
  const size_t kept = chunks_.size();
  const auto add = [&](const CaptureBytes& source) {
    auto first = source.chunks.end();
    while (first != source.chunks.begin() && sequence_of(first[-1]) >= settled_) --first;
    chunks_.insert(chunks_.end(), first, source.chunks.end());
  };
  if (tail_) add(*tail_);
  if (bytes_) add(*bytes_);
  std::ranges::for_each(later_bytes_, add);
  if (tail_) cut_before_tail(kept);
  const auto added = chunks_ | std::views::drop(kept);
  for (ChunkRef& chunk : added) move_back(chunk.header.times, clock_ahead_);
  if (!std::ranges::is_sorted(added, {}, sequence_of))
    std::ranges::stable_sort(added, {}, sequence_of);
  chunks_.erase(std::ranges::unique(added, {}, sequence_of).begin(), chunks_.end());
  known_.resize(kept);
  known_.resize(chunks_.size());
  damaged_.erase(damaged_.lower_bound(settled_), damaged_.end());

  while (chunks_.size() > kept && !with_chunk(last(), [](const format::Chunk&) {}))
    chunks_.pop_back();
  for (const ChunkRef& chunk : chunks_ | std::views::drop(kept))
    appends_ += chunk.header.sequels + 1U;
  for (size_t index = chunks_.size(); index-- > kept;) {
    if ((chunks_[index].header.flags & format::ChunkHeader::kHasProperties) != 0 &&
        with_chunk(index, [&](const format::Chunk& chunk) { properties_ = chunk.properties(); })) {
      mask_properties();
      break;
    }
  }
  adopt_group(properties_);
  index_times(kept);
  settled_ = tail_             ? sequence_of(tail_->chunks.front())
             : chunks_.empty() ? 0
                               : chunks_.back().last_sequence() + 1;
  if (const CaptureBytes* newest =
          later_bytes_.empty() ? (bytes_ ? &*bytes_ : nullptr) : &later_bytes_.back();
      newest != nullptr && newest->ends_open)
    settled_ = std::min(settled_, sequence_of(newest->chunks.back()));
}

void Capture::mask_properties() {
  mask_.reset();
  if (properties_.contains(secrets::kMaskedProperty)) return;
  const auto command = properties_.find("command");
  mask_.emplace(command != properties_.end() ? std::string_view(command->second) : "");
  for (auto& [key, value] : properties_) value = mask_->property(key, value);
}

std::string Capture::masked(std::string_view message) const {
  return mask_ ? mask_->message(message) : std::string(message);
}

int64_t Capture::settled_until() const {
  int64_t until = format::kHighest;
  for (const ChunkRef& chunk : chunks_ | std::views::reverse) {
    if (sequence_of(chunk) < settled_) break;
    until = std::min(until, chunk.header.times.low);
  }
  return until;
}

bool Capture::has_ended() const {
  bool ended = false;
  if (!chunks_.empty()) {
    with_chunk(last(), [&](const format::Chunk& chunk) { ended = chunk.ending().has_value(); });
  }
  return ended;
}

void Capture::check(size_t index) const {
  if (known_[index].load(std::memory_order_relaxed) != Known::nothing) return;
  if (chunks_[index].header.codec != 0) format::malformed("its codec needs a newer stepscope");
  if (!chunks_[index].intact()) format::malformed("wrong checksum");
  known_[index].store(Known::intact, std::memory_order_relaxed);
}

format::Chunk Capture::decode(size_t index) const {
  check(index);
  format::Chunk chunk = chunks_[index].decode(clock_ahead_);
  if (!mask_ || known_[index].load(std::memory_order_relaxed) == Known::free_of_secrets)
    return chunk;
  bool any = false;
  for (std::string_view& label : chunk.strings) {
    if (auto masked = secrets::masked_label(label)) {
      const std::scoped_lock lock(mutex_);
      label = *masked_labels_.insert(std::move(*masked)).first;
      any = true;
    }
  }
  if (any) {
    chunk.read_named_rows();
  } else {
    known_[index].store(Known::free_of_secrets, std::memory_order_relaxed);
  }
  return chunk;
}

bool Capture::is_intact(size_t index) const {
  try {
    check(index);
    return true;
  } catch (const format::FormatError& error) {
    note_damage(index, error.what());
    return false;
  }
}

bool Capture::has_holes() const {
  const std::scoped_lock lock(mutex_);
  return missing() > 0 || !damaged_.empty();
}

bool Capture::is_known_damaged(size_t index) const {
  const std::scoped_lock lock(mutex_);
  return damaged_.contains(sequence_of(chunks_[index]));
}

bool Capture::ends_in_damage() const {
  const std::scoped_lock lock(mutex_);
  return (bytes_ && bytes_->cut_off > 0) ||
         (!damaged_.empty() && *damaged_.rbegin() > sequence_of(chunks_.back()));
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
  if (missing() > 0) add(count(missing(), "chunk") + " missing");
  const std::scoped_lock lock(mutex_);
  if (!damaged_.empty()) {
    add("skipped " + count(damaged_.size(), "damaged chunk") + " (" + first_damage_ + ")");
  }
  return warnings;
}

}  // namespace stepscope::read
