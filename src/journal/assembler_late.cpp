// What the assembler keeps for things that are known only later: tickets and values on a device.
#include <ranges>

#include "journal/assembler.hpp"

namespace stepscope::journal {

bool Assembler::mark_synced(const Track& track, uint32_t key, bool is_span) {
  const auto span = track.spans.find(key);
  const auto scope = std::ranges::find(track.scopes | std::views::reverse, key, &Frame::key);
  if (is_span ? span == track.spans.end() : scope.base() == track.scopes.begin()) return false;
  tickets_[is_span ? span->second.scope.id : scope->id].flags |= format::Ticket::kSynced;
  return true;
}

void Assembler::finish_tickets() {
  if (tickets_.empty()) return;
  for (const auto& [id, ticket] : tickets_) chunk_.add_ticket(id, ticket);
  std::map<uint64_t, format::Ticket> still_open;
  for (const Track& track : tracks_ | std::views::values) {
    for (const Frame& frame : track.scopes) still_open.insert(tickets_.extract(frame.id));
    for (const auto& [key, span] : track.spans) still_open.insert(tickets_.extract(span.scope.id));
  }
  tickets_ = std::move(still_open);
}

void Assembler::begin_late_value(Track& track, uint32_t key, std::string_view series,
                                 int64_t time) {
  if (open_ >= kMaxOpen) {
    ++dropped_;
    return;
  }
  end_late_value(track, key,
                 std::nullopt);  // waiting for so long that its key has come round again
  track.last_content = advance(track, time);
  track.late_values[key] = {.series = std::string(series), .time = track.last_time};
  ++open_;
}

bool Assembler::end_late_value(Track& track, uint32_t key, std::optional<double> value) {
  const auto late = track.late_values.extract(key);
  if (late.empty()) return false;
  format::ByteReader in(late.mapped().series);
  chunk_.add_value({.track = row(track),
                    .series = chunk_.series(value ? read_series(in) : format::kLostReadings),
                    .time = late.mapped().time,
                    .value = value.value_or(1)});
  --open_;
  return true;
}

void Assembler::give_up_late_values() {
  for (Track& track : tracks_ | std::views::values) {
    while (!track.late_values.empty()) {
      end_late_value(track, track.late_values.begin()->first, std::nullopt);
    }
  }
}

}  // namespace stepscope::journal
