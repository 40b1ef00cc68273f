// The writer's inner loop. It has to outrun a thread that does nothing but open and close scopes.
#include "format/cpu.hpp"
#include "journal/assembler.hpp"

namespace stepscope::journal {

size_t Assembler::take_plain_edges(Track& track, std::span<const Word> words,
                                   const Timebase& timebase, std::span<const uint32_t> sites) {
  const uint64_t first = words.front().load(std::memory_order_acquire);
  const auto first_code = static_cast<uint16_t>(first);
  if (first_code == 0 || (first_code & (kEnd | kLong)) == kLong || track.excess_depth > 0 ||
      track.scopes.size() + words.size() > kMaxDepth ||
      (first_code >= kEnd ? track.scopes.empty() || track.scopes.back().key != first_code - kEnd
                          : first_code >= sites.size() || sites[first_code] == 0)) {
    return 0;
  }
  const int64_t first_time = advance(track, timebase.time_of(first));
  const format::EdgeWriter::Burst opened =
      chunk_.edges().open(row(track), first_time, words.size());

  return format::run_tuned([&] {
    // Copies, which the compiler knows that no store to the bit stream changes.
    format::EdgeWriter::Burst burst = opened;
    const Timebase::Line line = timebase.line();
    const std::span<const uint32_t> site_of = sites;
    std::vector<Frame>& scopes = track.scopes;
    int64_t time = first_time;

    const Word* next = words.data();
    for (const Word* const end = next + words.size(); next != end; ++next) {
      const uint64_t word = next->load(std::memory_order_acquire);
      const uint32_t code = static_cast<uint16_t>(word);
      __builtin_prefetch(next + 64);  // another core wrote it
      const auto time_of_word = [&] {
        return std::max(time, line.covers(word) ? line.time_of(word) : timebase.time_of(word));
      };
      if (code >= kEnd) {
        if (scopes.empty() || scopes.back().key != code - kEnd) break;
        time = time_of_word();
        burst.end(scopes.back().site, time);
        pop(track, time);
      } else {
        if (code >= site_of.size() || site_of[code] == 0) break;
        time = time_of_word();
        burst.begin(site_of[code] - 1, time);
        push(track, site_of[code] - 1, code, time);
      }
    }
    track.last_time = time;
    chunk_.edges().close(burst);
    return static_cast<size_t>(next - words.data());
  });
}

}  // namespace stepscope::journal
