#include "read/measures.hpp"

namespace stepscope::read {

Measures read_measures(const Capture& capture, size_t index, const format::Chunk& chunk) {
  Measures measures;
  std::unordered_map<uint64_t, Measured*> by_ticket;
  for (const auto& [id, ticket] : chunk.tickets()) {
    Measured& measured = measures[id];
    measured.wanted_device = (ticket.flags & format::Ticket::kOnDevice) != 0;
    measured.synced = (ticket.flags & format::Ticket::kSynced) != 0;
    if (ticket.number != 0) by_ticket[ticket.number] = &measured;
  }
  if (by_ticket.empty()) return measures;

  const auto add_from = [&](const format::Chunk& other) {
    for (const format::DeviceInterval& interval : other.device_intervals()) {
      if (const auto found = by_ticket.find(interval.ticket); found != by_ticket.end()) {
        found->second->device = interval;
      }
    }
    for (const format::MemoryUse& use : other.memory()) {
      const auto found = by_ticket.find(use.ticket);
      if (found == by_ticket.end()) continue;
      auto& kept = use.source == format::kHostMemory ? found->second->host_memory
                                                     : found->second->device_memory;
      if (!kept || use.peak > kept->peak || (kept->peak == 0 && kept->delta == 0)) kept = use;
    }
  };
  // The two chunks' times come from different clocks, which agree to well within this.
  constexpr int64_t kMargin = 1'000'000;
  format::Range times = capture.chunks()[index].header.times;
  times.include(std::min(times.high, format::kHighest - kMargin) + kMargin);
  for (const size_t other : capture.chunks_with_measures(times))
    capture.with_chunk(other, add_from);
  return measures;
}

}  // namespace stepscope::read
