#include "format/chunk_builder.hpp"

#include <utility>

#include "format/chunk.hpp"
#include "secrets/mask.hpp"

namespace stepscope::format {
namespace {

uint64_t flags(bool first, bool second) { return (first ? 1U : 0U) | (second ? 2U : 0U); }

void put_change(ByteWriter& out, int64_t& last, uint64_t value) {
  const auto next = static_cast<int64_t>(value);
  out.sint(wrapping_sub(next, std::exchange(last, next)));
}

}  // namespace

void write_ending(ByteWriter& out, const Ending& ending) {
  out.uint(static_cast<uint64_t>(ending.state));
  out.uint(flags(ending.signal.has_value(), ending.exit_code.has_value()));
  out.sint(ending.signal.value_or(0));
  out.sint(ending.exit_code.value_or(0));
  out.bytes(ending.message);
}

void write_lag(ByteWriter& out, const Lag& lag, int64_t base) {
  out.uint(lag.track);
  out.uint(lag.stream);
  out.sint(lag.time - base);
  out.uint(static_cast<uint64_t>(lag.ns));
  out.uint(lag.flags);
}

void ChunkBuilder::Rows::clear(int64_t base) {
  bytes.clear();
  count = 0;
  last_time = base;
  last_number = last_id = 0;
}

void ChunkBuilder::reset(int64_t base, uint64_t first_scope_id) {
  base_ = base;
  first_scope_id_ = first_scope_id;
  header_ = {};
  strings_.clear();
  sites_.clear();
  series_.clear();
  has_metrics_ = false;
  tracks_.clear();
  for (Rows& table : rows_) table.clear(base);
  stored_.fill({});
  stored_header_ = {};
  goes_on_ = in_sequel_ = false;
  edges_.reset(base);
  values_ = ValueCoding(base);
  ending_.clear();
}

uint32_t ChunkBuilder::site(const Site& site) {
  scratch_.clear();
  write_site(scratch_, site, [&](std::string_view text) { scratch_.uint(string(text)); });
  const uint32_t known = sites_.size();
  const uint32_t index = sites_.add(scratch_.view());
  if (index == known) edges_.add_site();
  return index;
}

Site ChunkBuilder::site_at(uint32_t index) const {
  ByteReader in(sites_[index]);
  return read_site(in, [&] { return strings_[in.index(strings_.size())]; });
}

uint32_t ChunkBuilder::series(const Series& series) {
  scratch_.clear();
  scratch_.uint(string(series.name));
  scratch_.uint(string(series.unit));
  scratch_.uint(static_cast<uint64_t>(series.kind));
  has_metrics_ = has_metrics_ || !series.is_counter();
  return series_.add(scratch_.view());
}

uint32_t ChunkBuilder::add_track(const Track& track) {
  tracks_.push_back({.track = track, .name = string(track.name)});
  return static_cast<uint32_t>(tracks_.size() - 1);
}

void ChunkBuilder::update_track(uint32_t index, const Track& track) {
  tracks_[index] = {.track = track, .name = string(track.name)};
}

ByteWriter& ChunkBuilder::new_row(RecordType type) {
  ++rows(type).count;
  return rows(type).bytes;
}

void ChunkBuilder::put_step(RecordType type, const Step& step) {
  Rows& table = rows(type);
  ByteWriter& out = new_row(type);
  out.uint(step.track);
  out.uint(step.name);
  out.uint(flags(step.unfinished, step.marked) | (step.thinned ? 4U : 0U));
  out.sint(wrapping_sub(step.number, table.last_number));
  out.sint(step.start - table.last_time);
  out.uint(static_cast<uint64_t>(step.duration));
  out.uint(static_cast<uint64_t>(step.gap + 1));
  table.last_number = step.number;
  table.last_time = step.start + step.duration;
}

void ChunkBuilder::add_step(const Step& step) {
  put_step(RecordType::steps, step);
  header_.steps.include(step.number);
  ++header_.step_count;
  cover(step.start);
  cover(step.start + step.duration);
}

// A sequel leaves the duration out, so that the row stays as it is.
void ChunkBuilder::add_open_step(Step step) {
  if (in_sequel_) step.duration = 0;
  put_step(RecordType::open_steps, step);
}

void ChunkBuilder::add_open_scope(uint32_t track, const OpenScope& scope) {
  ByteWriter& out = new_row(RecordType::open_scopes);
  out.uint(track);
  out.uint(scope.site);
  out.uint(scope.id);
  out.sint(scope.start - base_);
  out.uint(static_cast<uint64_t>(scope.child_ns));
}

void ChunkBuilder::put_span(RecordType type, const Span& span) {
  ByteWriter& out = new_row(type);
  out.uint(span.track);
  out.uint(span.scope.site);
  out.uint(flags(span.unclosed, span.detached));
  out.uint(span.scope.id);
  out.uint(span.parent_id);
  out.uint(span.depth);
  out.sint(span.scope.start - base_);
  out.uint(static_cast<uint64_t>(span.duration));
  out.uint(static_cast<uint64_t>(span.scope.child_ns));
}

void ChunkBuilder::add_span(const Span& span) {
  put_span(RecordType::spans, span);
  cover(span.scope.start);
  cover(span.scope.start + span.duration);
}

void ChunkBuilder::add_open_span(Span span) {
  if (in_sequel_) span.duration = 0;
  put_span(RecordType::open_spans, span);
}

void ChunkBuilder::add_value(const Value& value) {
  values_.write(new_row(RecordType::values), value);
  cover(value.time);
}

void ChunkBuilder::add_event(const Event& event) {
  ByteWriter& out = new_row(RecordType::events);
  out.uint(event.track);
  out.sint(event.time - base_);
  out.uint(string(event.name));
  out.uint(string(event.args));
  cover(event.time);
}

void ChunkBuilder::add_stack(const Stack& stack) {
  ByteWriter& out = new_row(RecordType::stacks);
  write_stack(out, stack, base_, [&](std::string_view text) { out.uint(string(text)); });
  cover(stack.time);
}

void ChunkBuilder::add_lag(const Lag& lag) {
  write_lag(new_row(RecordType::lags), lag,
            std::exchange(rows(RecordType::lags).last_time, lag.time));
  cover(lag.time);
}

void ChunkBuilder::add_ticket(uint64_t scope_id, const Ticket& ticket) {
  ByteWriter& out = new_row(RecordType::tickets);
  put_change(out, rows(RecordType::tickets).last_id, scope_id);
  put_change(out, rows(RecordType::tickets).last_number, ticket.number);
  out.uint(ticket.flags);
}

ByteWriter& ChunkBuilder::new_measure(RecordType type, uint64_t ticket, int64_t begun) {
  header_.flags |= ChunkHeader::kHasMeasures;
  cover(begun);
  ByteWriter& out = new_row(type);
  put_change(out, rows(type).last_number, ticket);
  return out;
}

void ChunkBuilder::add_device_interval(const DeviceInterval& interval, int64_t begun) {
  ByteWriter& out = new_measure(RecordType::device_intervals, interval.ticket, begun);
  out.uint(interval.device);
  out.uint(interval.stream);
  put_change(out, rows(RecordType::device_intervals).last_time,
             static_cast<uint64_t>(interval.start));
  out.uint(static_cast<uint64_t>(interval.duration));
  out.uint(static_cast<uint64_t>(interval.uncertainty));
}

void ChunkBuilder::add_memory(const MemoryUse& use, int64_t begun) {
  ByteWriter& out = new_measure(RecordType::memory, use.ticket, begun);
  out.uint(string(use.source));
  out.sint(use.delta);
  out.uint(static_cast<uint64_t>(use.peak));
  out.uint(flags(use.exact, false));
}

void ChunkBuilder::set_properties(const Properties& properties) {
  header_.flags |= ChunkHeader::kHasProperties;
  rows(RecordType::properties).clear(base_);
  for (const auto& [key, value] : properties) {
    ByteWriter& out = new_row(RecordType::properties);
    out.bytes(key);
    out.bytes(value);
  }
}

void ChunkBuilder::set_ending(const Ending& ending) { write_ending(ending_, ending); }

bool ChunkBuilder::has_rows() const {
  bool any = edges_.count() > stored_[static_cast<size_t>(RecordType::edges)].count;
  for (size_t type = 0; type < kRecordTypes; ++type)
    any = any || (has_trait(type, trait::kNews) && rows_[type].count > stored_[type].count);
  return any;
}

// Counters say nothing of the program, as the sampler reads them in any process.
bool ChunkBuilder::has_data() const {
  bool any = edges_.count() > 0 || has_metrics_;
  for (size_t type = 0; type < kRecordTypes; ++type)
    any = any || (has_trait(type, trait::kData) && rows_[type].count > 0);
  return any;
}

ChunkBuilder::Table ChunkBuilder::table(size_t type) {
  switch (static_cast<RecordType>(type)) {
    case RecordType::sites:
      return {sites_.size(), sites_.concatenated()};
    case RecordType::series:
      return {series_.size(), series_.concatenated()};
    case RecordType::edges:
      return {edges_.count(), edges_.bits().substr(0, edges_.whole_bytes())};
    default:
      return {rows_[type].count, rows_[type].bytes.view()};
  }
}

void ChunkBuilder::finish_tables(const Status& status) {
  for (const auto& [track, name] : tracks_) {
    ByteWriter& out = new_row(RecordType::tracks);
    for (const uint64_t field : {track.id, static_cast<uint64_t>(track.kind), track.thread,
                                 track.inherits, track.tid, uint64_t{name}}) {
      out.uint(field);
    }
    out.uint(flags(track.has_steps, false));
  }
  for (auto index = static_cast<uint32_t>(rows(RecordType::strings).count); index < strings_.size();
       ++index) {
    const auto masked = secrets::masked_label(strings_[index]);
    new_row(RecordType::strings).bytes(masked ? *masked : strings_[index]);
  }
  if (edges_.count() > 0) cover(edges_.earliest());
  cover(status.now);
  if (has_data()) header_.flags |= ChunkHeader::kHasData;
  new_steps_ = header_.step_count - stored_header_.step_count;
}

void ChunkBuilder::put_record(RecordType type, std::string_view head, std::string_view body) {
  out_.uint(static_cast<uint64_t>(type));
  out_.uint(head.size() + body.size());
  out_.raw(head);
  out_.raw(body);
}

void ChunkBuilder::write_chunk(uint64_t sequence, const Status& status) {
  out_.fixed(ChunkHeader{});
  scratch_.clear();
  scratch_.sint(base_);
  scratch_.sint(status.now - base_);
  scratch_.sint(status.wall - status.now);
  scratch_.sint(status.monotonic);
  scratch_.uint(status.dropped);
  scratch_.uint(status.shortened);
  put_record(RecordType::status, scratch_.view());
  if (ending_.size() > 0) put_record(RecordType::ending, ending_.view());

  for (size_t type = 0; type < kRecordTypes; ++type) {
    const auto [count, rows] = table(type);
    if (count == 0 || static_cast<RecordType>(type) == RecordType::edges) continue;
    scratch_.clear();
    scratch_.uint(count);
    put_record(static_cast<RecordType>(type), scratch_.view(), rows);
  }
  if (edges_.count() > 0 || goes_on_) {
    const std::string_view bits = edges_.bits();
    scratch_.clear();
    scratch_.uint(first_scope_id_);
    scratch_.uint(edges_.count());
    scratch_.uint(bits.size());
    put_record(RecordType::edges, scratch_.view(), bits);
  }

  if (goes_on_) header_.flags |= ChunkHeader::kMayGoOn;
  header_.sequence = sequence;
  header_.payload_size = static_cast<uint32_t>(out_.size() - sizeof header_);
  const std::string header = encode_chunk_header(header_, out_.view().substr(sizeof header_));
  std::ranges::copy(header, out_.data());
}

std::string_view ChunkBuilder::finish(uint64_t sequence, const Status& status, bool may_go_on) {
  finish_tables(status);
  goes_on_ = may_go_on && is_worth_going_on(status);
  out_.clear();
  in_sequel_ ? write_sequel(sequence, status) : write_chunk(sequence, status);
  if (goes_on_) note_stored(status);
  return out_.view();
}

}  // namespace stepscope::format
