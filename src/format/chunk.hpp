#pragma once

#include <array>
#include <memory>
#include <vector>

#include "format/bytes.hpp"
#include "format/framing.hpp"
#include "format/records.hpp"
#include "format/value_coding.hpp"

namespace stepscope::format {

// Decodes a chunk's payload and sequels, which must outlive it. Small tables are read at once and
// the large ones on request. Every method throws FormatError on bytes that break the format.
class Chunk {
 public:
  // Its times come out earlier by `clock_ahead`, all but the status's wall time.
  explicit Chunk(std::string_view payload, int64_t clock_ahead = 0, std::string_view sequels = {});

  int64_t base = 0;
  Status status;
  std::vector<std::string_view> strings;
  std::vector<Track> tracks;
  std::vector<Site> sites;
  std::vector<Series> series;

  // What its sequels add to its header.
  uint8_t later_flags = 0;
  Range later_times;

  // After a change to `strings`, makes the tracks, sites and series follow it.
  void read_named_rows();

  [[nodiscard]] Properties properties() const;
  [[nodiscard]] std::optional<Ending> ending() const;
  [[nodiscard]] std::vector<Event> events() const;
  [[nodiscard]] std::vector<std::pair<uint64_t, Ticket>> tickets() const;  // with their scopes' ids
  [[nodiscard]] std::vector<DeviceInterval> device_intervals() const;
  [[nodiscard]] std::vector<MemoryUse> memory() const;
  [[nodiscard]] std::vector<Stack> stacks() const;
  [[nodiscard]] std::vector<Lag> lags() const;

  // `type` is spans or open_spans.
  [[nodiscard]] std::vector<Span> spans(RecordType type) const;

  // With `last`, also those that are still open.
  template <class Visit>
  void for_each_span(bool last, Visit visit) const {
    std::ranges::for_each(spans(RecordType::spans), visit);
    if (last) std::ranges::for_each(spans(RecordType::open_spans), visit);
  }

  // `type` is steps or open_steps.
  template <class Visit>
  void for_each_step(RecordType type, Visit visit) const {
    int64_t number = 0;
    int64_t end = base;
    for_each_row(type, [&](ByteReader& in) {
      Step step;
      step.track = in.index(tracks.size());
      step.name = in.index(strings.size());
      const uint64_t flags = in.uint();
      step.unfinished = (flags & 1) != 0 || type == RecordType::open_steps;
      step.marked = (flags & 2) != 0;
      step.thinned = (flags & 4) != 0;
      step.number = number = wrapping_add(number, in.sint());
      step.start = checked_time(wrapping_add(end, unzigzag(in.uneven_uint())));
      step.duration = read_duration(in);
      step.gap = read_duration(in) - 1;
      end = step.start + step.duration;
      if (type == RecordType::open_steps && joined_) step.duration = so_far(step.start - 1);
      visit(step);
    });
  }

  // Values of a kind that this build does not know are left out.
  template <class Visit>
  void for_each_value(Visit visit) const {
    Value plain{.time = base};
    ValueCoding coding(base, body(RecordType::values).empty() ? 0 : series.size());
    for (const RecordType type : {RecordType::plain_values, RecordType::values}) {
      for_each_row(type, [&](ByteReader& in) {
        const Value& value = type == RecordType::values ? coding.read(in, tracks.size())
                                                        : read_plain_value(in, plain);
        if (series[value.series].kind != SeriesKind::unknown) visit(value);
      });
    }
  }

  template <class Visit>
  void for_each_open_scope(Visit visit) const {
    for_each_row(RecordType::open_scopes, [&](ByteReader& in) {
      const uint32_t track = in.index(tracks.size());
      visit(track, OpenScope{.site = in.index(sites.size()),
                             .id = in.uint(),
                             .start = read_time(in),
                             .child_ns = read_duration(in)});
    });
  }

  [[nodiscard]] std::string_view body(RecordType type) const {
    return bodies_[static_cast<size_t>(type)];
  }

  // Bounds times and durations, so that the sum of two cannot overflow.
  static int64_t checked_time(int64_t time) {
    if (static_cast<uint64_t>(time) >= uint64_t{1} << 62) malformed("a time is out of range");
    return time;
  }

 private:
  template <class ReadRow>
  void for_each_row(RecordType type, ReadRow read_row) const {
    if (body(type).empty()) return;
    ByteReader in(body(type));
    for (size_t left = in.count(); left > 0; --left) read_row(in);
  }

  struct Joined;
  void join(std::string_view sequels);
  [[nodiscard]] int64_t so_far(int64_t start) const {
    return std::max<int64_t>(status.now - start, 0);
  }

  const Value& read_plain_value(ByteReader& in, Value& value) const {
    const uint64_t tag = in.uint();
    if ((tag & 4) != 0) value.track = in.index(tracks.size());
    if (tag / 8 >= series.size() || tracks.empty()) malformed("an index is out of range");
    value.series = static_cast<uint32_t>(tag / 8);
    value.time = wrapping_add(value.time, unzigzag(in.uneven_uint()));
    value.value = (tag & 3) == 0   ? static_cast<double>(in.sint())
                  : (tag & 3) == 1 ? in.fixed<float>()
                                   : in.fixed<double>();
    return value;
  }

  static int64_t read_duration(ByteReader& in) {
    return checked_time(static_cast<int64_t>(in.uneven_uint()));
  }
  int64_t read_time(ByteReader& in) const { return checked_time(wrapping_add(base, in.sint())); }
  std::string_view read_string(ByteReader& in) const { return strings[in.index(strings.size())]; }

  std::array<std::string_view, kRecordTypes> bodies_;
  std::shared_ptr<Joined> joined_;  // holds the bodies that sequels have added to
};

Ending read_ending(ByteReader& in);
Lag read_lag(ByteReader& in, int64_t base);

template <class ReadText>
Site read_site(ByteReader& in, ReadText read_text) {
  Site site{.name = read_text(), .cat = read_text(), .args = read_text()};
  const uint64_t present = in.uint();
  if ((present & 1) != 0) site.flops = in.fixed<double>();
  if ((present & 2) != 0) site.bytes = in.fixed<double>();
  return site;
}

// Its time is `base` and what is stored.
template <class ReadText>
Stack read_stack(ByteReader& in, int64_t base, ReadText read_text) {
  Stack stack{.kind = static_cast<StackKind>(
                  std::min(in.uint(), static_cast<uint64_t>(StackKind::unknown))),
              .track = in.uint(),
              .thread = read_text(),
              .time = Chunk::checked_time(wrapping_add(base, in.sint())),
              .duration = Chunk::checked_time(static_cast<int64_t>(in.uint()))};
  for (size_t left = in.count(); left > 0; --left) {
    Frame frame{.file = read_text(), .function = read_text(), .line = in.index(UINT32_MAX)};
    const uint64_t flags = in.uint();
    frame.owner = static_cast<Frame::Owner>(std::min<uint64_t>(flags & 3, 2));
    frame.encloses_loop = (flags & 8) != 0;
    if ((flags & 4) != 0) {
      frame.loop_first = in.index(UINT32_MAX);
      frame.loop_last = in.index(UINT32_MAX);
    }
    stack.frames.push_back(frame);
  }
  return stack;
}

}  // namespace stepscope::format
