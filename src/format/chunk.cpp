#include "format/chunk.hpp"

namespace stepscope::format {

Chunk::Chunk(std::string_view payload) {
  for (ByteReader in(payload); in.remaining() > 0;) {
    const uint64_t type = in.uint();
    const std::string_view record = in.bytes();
    if (type < bodies_.size()) bodies_[type] = record;
  }

  ByteReader head(body(RecordType::status));
  base = checked_time(head.sint());
  status.now = read_time(head);
  status.wall = wrapping_add(status.now, head.sint());
  status.monotonic = head.sint();
  status.dropped = head.uint();
  status.shortened = head.uint();

  for_each_row(RecordType::strings, [&](ByteReader& in) { strings.push_back(in.bytes()); });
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
    span.scope.child_ns = read_duration(in);
  });
  return spans;
}

}  // namespace stepscope::format
