#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <set>

#include "format/chunk.hpp"
#include "read/capture_bytes.hpp"
#include "secrets/mask.hpp"

namespace stepscope::read {

// One recording of one process: its capture, joined with its tail or its journal.
class Capture {
 public:
  // Throws ReadError.
  explicit Capture(const std::filesystem::path& path);

  // Of a file in another format.
  Capture(std::filesystem::path path, CaptureBytes converted)
      : path_(std::move(path)), bytes_(std::move(converted)) {
    index_chunks();
    if (chunks_.empty()) throw base::ReadError("all of it is damaged");
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const std::vector<ChunkRef>& chunks() const { return chunks_; }
  [[nodiscard]] size_t last() const { return chunks_.size() - 1; }
  [[nodiscard]] const format::Properties& properties() const { return properties_; }

  // Reads what the process has recorded since. Views of it must be made again.
  void refresh();

  // Those whose times overlap `times`, in order.
  [[nodiscard]] std::vector<size_t> chunks_in(format::Range times) const;

  // Those with device intervals or memory of scopes that were open in `times`.
  [[nodiscard]] std::vector<size_t> chunks_with_measures(format::Range times) const;
  [[nodiscard]] bool has_measures() const { return has_measures_; }

  // Under a size cap, the time up to which scopes have been deleted.
  [[nodiscard]] std::optional<int64_t> scopes_lost_until() const { return scopes_lost_until_; }

  // Whether the process holds its journal; absent if none was found.
  [[nodiscard]] std::optional<bool> alive() const { return alive_; }
  [[nodiscard]] bool has_tail() const { return has_tail_; }
  [[nodiscard]] bool has_ended() const;

  // Later times come from the journal, and may be a little different once they are in the capture.
  [[nodiscard]] int64_t settled_until() const;

  // Decodes a chunk for `use`. If it is damaged, notes that and returns false. Thread-safe.
  template <class Use>
  bool with_chunk(size_t index, Use use) const {
    try {
      use(decode(index));
      return true;
    } catch (const format::FormatError& error) {
      note_damage(index, error.what());
      return false;
    }
  }

  // Checks it without decoding it, and notes any damage.
  bool is_intact(size_t index) const;

  // Whether chunks before the last are missing, or have been found damaged so far.
  [[nodiscard]] bool has_holes() const;
  [[nodiscard]] bool is_known_damaged(size_t index) const;
  // Whether the file stops in the middle of a chunk, or its last chunks are damaged.
  [[nodiscard]] bool ends_in_damage() const;

  // An error's text without secrets, which older recorders left in.
  [[nodiscard]] std::string masked(std::string_view message) const;

  void release_pages(size_t index) const {
    if (index == last()) return release_pages();
    if (bytes_) bytes_->release_pages(chunks_[index].payload);
    for (const CaptureBytes& segment : segments_) segment.release_pages(chunks_[index].payload);
  }

  void release_pages() const;

  // From now on, its times come out earlier by this much.
  void correct_clock(int64_t ahead);
  [[nodiscard]] int64_t clock_ahead() const { return clock_ahead_; }

  // What had to be skipped so far; more may turn up as chunks are read.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  void read_more();
  void add_more(CaptureBytes more);
  void cut_before_tail(size_t from);
  [[nodiscard]] uint64_t missing() const { return chunks_.back().last_sequence() + 1 - appends_; }
  void read_journal();
  void join_the_rest();
  void add_segments();
  void index_times(size_t from);
  void add_tail(CaptureBytes tail);
  void index_chunks();
  void mask_properties();
  void check(size_t index) const;
  [[nodiscard]] format::Chunk decode(size_t index) const;
  void note_damage(size_t index, std::string_view why) const;

  std::filesystem::path path_;
  std::optional<CaptureBytes> bytes_;
  std::vector<CaptureBytes> later_bytes_;
  std::optional<CaptureBytes> tail_;
  std::deque<CaptureBytes> segments_;
  std::optional<int64_t> scopes_lost_until_;
  std::string failure_;
  std::vector<ChunkRef> chunks_;
  uint64_t appends_ = 0;  // those chunks and their sequels
  uint64_t settled_ = 0;  // the chunks before this sequence number stay as they are
  std::vector<format::Range> block_times_;  // a long run has too many chunks to look at each
  bool has_measures_ = false;
  bool lacks_scopes_ = false;
  format::Properties properties_;
  std::optional<bool> alive_;
  bool has_tail_ = false;
  int64_t clock_ahead_ = 0;

  // What each chunk is known to be. Each state includes those before it.
  enum class Known : uint8_t { nothing, intact, free_of_secrets };

  std::optional<secrets::Mask> mask_ = secrets::Mask();  // absent if the recorder has masked it
  mutable std::set<std::string> masked_labels_;          // views into a chunk outlive it
  mutable std::deque<std::atomic<Known>> known_;
  mutable std::mutex mutex_;
  mutable std::set<uint64_t> damaged_;
  mutable std::string first_damage_;
};

}  // namespace stepscope::read
