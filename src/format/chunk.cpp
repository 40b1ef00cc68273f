#include "format/chunk.hpp"

namespace stepscope::format {

Chunk::Chunk(std::string_view payload, int64_t clock_ahead, std::string_view sequels) {
  for (ByteReader in(payload); in.remaining() > 0;) {
    const uint64_t type = in.uint();
    const std::string_view record = in.bytes();
    if (type < bodies_.size()) bodies_[type] = record;
  }

  ByteReader head(body(RecordType::status));
  base = checked_time(wrapping_sub(head.sint(), clock_ahead));
  status.now = read_time(head);
  status.wall = wrapping_add(wrapping_add(status.now, clock_ahead), head.sint());
  status.monotonic = head.sint();
  status.dropped = head.uint();
  status.shortened = head.uint();

  for_each_row(RecordType::strings, [&](ByteReader& in) { strings.push_back(in.bytes()); });
  if (!sequels.empty()) join(sequels);
  read_named_rows();
}

void Chunk::read_named_rows() {
  tracks.clear();
  sites.clear();
  series.clear();
  for_each_row(RecordType::tracks, [&](ByteReader& in) {
    tracks.push_back({.id = in.uint(),
                      .kind = in.uint() == 0 ? TrackKind::thread : TrackKind::task,
                      .thread = in.uint(),
                      .inherits = in.uint(),
                      .tid = in.uint(),
                      .name = read_string(in),
                      .has_steps = (in.uint() & 1) != 0});
  });
  for_each_row(RecordType::sites, [&](ByteReader& in) {
    sites.push_back(read_site(in, [&] { return read_string(in); }));
  });
  for_each_row(RecordType::series, [&](ByteReader& in) {
    constexpr auto kFirstUnknown = static_cast<uint64_t>(SeriesKind::unknown);
    series.push_back({.name = read_string(in),
                      .unit = read_string(in),
                      .kind = static_cast<SeriesKind>(std::min(in.uint(), kFirstUnknown))});
  });
}

Properties Chunk::properties() const {
  Properties properties;
  for_each_row(RecordType::properties, [&](ByteReader& in) {
    const std::string key(in.bytes());
    properties[key] = in.bytes();
  });
  return properties;
}

Ending read_ending(ByteReader& in) {
  constexpr auto kKilled = static_cast<uint64_t>(EndState::killed);
  const uint64_t state = in.uint();
  Ending ending{.state = static_cast<EndState>(state == 0 ? kKilled : std::min(state, kKilled))};
  const uint64_t present = in.uint();
  if (const int64_t signal = in.sint(); (present & 1) != 0) ending.signal = signal;
  if (const int64_t code = in.sint(); (present & 2) != 0) ending.exit_code = code;
  ending.message = in.bytes();
  return ending;
}

std::optional<Ending> Chunk::ending() const {
  if (body(RecordType::ending).empty()) return std::nullopt;
  ByteReader in(body(RecordType::ending));
  return read_ending(in);
}

std::vector<Event> Chunk::events() const {
  std::vector<Event> events;
  for_each_row(RecordType::events, [&](ByteReader& in) {
    events.push_back({.track = in.index(tracks.size()),
                      .time = read_time(in),
                      .name = read_string(in),
                      .args = read_string(in)});
  });
  return events;
}

std::vector<std::pair<uint64_t, Ticket>> Chunk::tickets() const {
  std::vector<std::pair<uint64_t, Ticket>> tickets;
  uint64_t id = 0;
  uint64_t number = 0;
  for_each_row(RecordType::tickets, [&](ByteReader& in) {
    id += static_cast<uint64_t>(in.sint());
    number += static_cast<uint64_t>(in.sint());
    tickets.emplace_back(id, Ticket{.number = number, .flags = static_cast<unsigned>(in.uint())});
  });
  return tickets;
}

Lag read_lag(ByteReader& in, int64_t base) {
  return {.track = in.uint(),
          .stream = in.uint(),
          .time = Chunk::checked_time(wrapping_add(base, in.sint())),
          .ns = Chunk::checked_time(static_cast<int64_t>(in.uint())),
          .flags = static_cast<unsigned>(in.uint())};
}

std::vector<Lag> Chunk::lags() const {
  std::vector<Lag> lags;
  for_each_row(RecordType::lags, [&](ByteReader& in) {
    lags.push_back(read_lag(in, lags.empty() ? base : lags.back().time));
  });
  return lags;
}

std::vector<DeviceInterval> Chunk::device_intervals() const {
  std::vector<DeviceInterval> intervals;
  DeviceInterval last{.start = base};
  for_each_row(RecordType::device_intervals, [&](ByteReader& in) {
    last = {.ticket = last.ticket + static_cast<uint64_t>(in.sint()),
            .device = in.index(UINT32_MAX),
            .stream = in.uint(),
            .start = checked_time(wrapping_add(last.start, in.sint())),
            .duration = read_duration(in),
            .uncertainty = read_duration(in)};
    intervals.push_back(last);
  });
  return intervals;
}

std::vector<MemoryUse> Chunk::memory() const {
  std::vector<MemoryUse> uses;
  uint64_t ticket = 0;
  for_each_row(RecordType::memory, [&](ByteReader& in) {
    ticket += static_cast<uint64_t>(in.sint());
    uses.push_back({.ticket = ticket,
                    .source = read_string(in),
                    .delta = in.sint(),
                    .peak = read_duration(in),
                    .exact = (in.uint() & 1) != 0});
  });
  return uses;
}

std::vector<Stack> Chunk::stacks() const {
  std::vector<Stack> stacks;
  for_each_row(RecordType::stacks, [&](ByteReader& in) {
    stacks.push_back(read_stack(in, base, [&] { return read_string(in); }));
  });
  return stacks;
}

std::vector<Span> Chunk::spans(RecordType type) const {
  std::vector<Span> spans;
  for_each_row(type, [&](ByteReader& in) {
    Span& span = spans.emplace_back();
    span.track = in.index(tracks.size());
    span.scope.site = in.index(sites.size());
    const uint64_t flags = in.uint();
    span.unclosed = (flags & 1) != 0 || type == RecordType::open_spans;
    span.detached = (flags & 2) != 0;
    span.scope.id = in.uint();
    span.parent_id = in.uint();
    span.depth = in.index(UINT32_MAX);
    span.scope.start = read_time(in);
    span.duration = read_duration(in);
    if (type == RecordType::open_spans && joined_) span.duration = so_far(span.scope.start);
    span.scope.child_ns = read_duration(in);
  });
  return spans;
}

}  // namespace stepscope::format
