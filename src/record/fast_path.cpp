// The two edges of a registered scope. They alone are compiled with TLS descriptors, which are
// faster, but on older glibc may clobber vector registers: keep floating point out of this file.
#include "record/fast_path.hpp"

#include "record/recorder.hpp"

namespace {

using namespace stepscope;
using namespace stepscope::record;

[[gnu::always_inline]] inline bool has_room(const Cursor& cursor) {
  return cursor.recording == current_recording.load(std::memory_order_relaxed) &&
         cursor.next < cursor.limit;
}

// The compiler would otherwise ask the loader for the address again at each use.
[[gnu::always_inline]] inline Cursor& this_cursor() {
  Cursor* cursor = &this_thread.cursor;
  asm("" : "+r"(cursor));
  return *cursor;
}

}  // namespace

stepscope_token stepscope_site_begin(uint32_t site) noexcept {
  Cursor& cursor = this_cursor();
  if (site - 1 >= site_limit.load(std::memory_order_relaxed) || !has_room(cursor)) [[unlikely]] {
    return begin_site_slowly(site);
  }
  const uint64_t token = cursor.track_bits | site;
  journal::Word* word = cursor.next++;
  word->store(journal::first_word(read_cpu_counter(), site), std::memory_order_release);
  return token;
}

void stepscope_scope_end(stepscope_token scope) noexcept {
  Cursor& cursor = this_cursor();
  const uint64_t key = scope ^ cursor.track_bits;  // more than a key if the track is another
  if (key >= journal::kEnd || !has_room(cursor)) [[unlikely]] {
    end_scope_slowly(scope);
    return;
  }
  journal::Word* word = cursor.next++;
  word->store(journal::first_word(read_cpu_counter(), journal::kEnd | static_cast<uint32_t>(key)),
              std::memory_order_release);
}
