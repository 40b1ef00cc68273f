#include "journal/drain.hpp"

#include <algorithm>
#include <utility>

namespace stepscope::journal {

using format::ByteReader;
using format::ByteWriter;
using format::malformed;

// From one thread. Pages are freed only after a pass, and a busy thread needs them back.
constexpr size_t kPagesPerPass = 128;

// The first chunks say whose capture it is, so each of them stands alone.
constexpr int64_t kYoungRecording = 2'000'000'000;
constexpr int64_t kStepOfWallClock = 1'000'000;
constexpr uint64_t kAppendsPerProperties = 1000;

void Drain::State::save(ByteWriter& out) const {
  out.uint(sequence);
  out.uint(dropped);
  out.uint(properties_changed ? 1 : 0);
  timebase.save(out);
  out.uint(properties.size());
  for (const auto& [key, value] : properties) {
    out.bytes(key);
    out.bytes(value);
  }
  out.uint(lanes.size());
  for (const LaneState& lane : lanes) {
    for (const uint64_t field : {lane.thread, lane.track, lane.inherits, uint64_t{lane.page},
                                 uint64_t{lane.word}, uint64_t{lane.retired}}) {
      out.uint(field);
    }
  }
}

void Drain::State::restore(ByteReader& in) {
  sequence = in.uint();
  dropped = in.uint();
  properties_changed = in.uint() != 0;
  timebase.restore(in);
  for (size_t left = in.count(); left > 0; --left) {
    const std::string key(in.bytes());
    properties[key] = in.bytes();
  }
  lanes.resize(in.count());
  for (LaneState& lane : lanes) {
    lane = {.thread = in.uint(),
            .track = in.uint(),
            .inherits = in.uint(),
            .page = in.index(UINT32_MAX),
            .word = in.index(kPageWords),
            .retired = in.uint() != 0};
  }
}

std::string Drain::first_checkpoint(const Timebase& timebase, int64_t start,
                                    const format::Properties& properties) {
  ByteWriter out;
  State{.timebase = timebase, .properties = properties}.save(out);
  Assembler(start).save(out);
  return std::string(out.view());
}

Drain::Drain(View journal, std::string_view checkpoint) : journal_(journal) {
  checkpoint_.raw(checkpoint);
}

// A sequel has no ending, and no reading of the wall clock.
bool Drain::goes_on(const Pass& pass) {
  return assembler_.chunk().goes_on() && pass.now && !pass.ending &&
         std::abs(pass.now->wall - pass.now->time - wall_ahead_) < kStepOfWallClock;
}

void Drain::begin_chunk() {
  seal_ += assembler_.chunk().seal();
  ByteReader saved(checkpoint_.view());
  state_.restore(saved);
  assembler_.restore(saved, state_.timebase.latest().time);
  chunk_sites_.clear();
  spelled_sites_.clear();
  spelled_series_.clear();
}

void Drain::finish(const Pass& pass, const format::Status& now) {
  format::ChunkBuilder& chunk = assembler_.chunk();
  // Said again now and then, so that no one chunk is the only one to say whose capture this is.
  if (state_.properties_changed || pass.ending || state_.sequence == 1 ||
      (!chunk.is_in_sequel() &&
       state_.sequence >= said_properties_.value_or(state_.sequence) + kAppendsPerProperties)) {
    chunk.set_properties(state_.properties);
    said_properties_ = state_.sequence;
  }
  if (!chunk.is_in_sequel()) wall_ahead_ = now.wall - now.now;
  const bool is_young = now.now - assembler_.recording_start() < kYoungRecording;
  result_.chunk =
      assembler_.finish(state_.sequence++, now, pass.may_go_on && !pass.ending && !is_young);
  result_.steps = chunk.new_steps();
  if (!seal_.empty()) result_.chunk = sealed_ = std::exchange(seal_, {}).append(result_.chunk);
  state_.properties_changed = false;
  state_.dropped = now.dropped;
}

const Drain::Result& Drain::run(const Pass& pass) {
  goes_on(pass) ? assembler_.go_on() : begin_chunk();
  // What an earlier pass left behind lies between that pass's anchors.
  if (pass.now && (pass.everything || !result_.behind)) state_.timebase.advance(*pass.now);
  result_ = {};

  sweep(pass.everything);
  resolve_foreign_ends();

  const format::Status now = status(!pass.now || pass.ending);
  format::ChunkBuilder& chunk = assembler_.chunk();
  if (pass.ending) {
    if (pass.ending->state != format::EndState::killed) assembler_.end_recording(now.now);
    assembler_.give_up_late_values();
    chunk.set_ending(*pass.ending);
  }
  if (state_.properties_changed || pass.ending || pass.even_if_idle || assembler_.changed() ||
      now.dropped != state_.dropped) {
    finish(pass, now);
  }

  checkpoint_.clear();
  state_.save(checkpoint_);
  assembler_.save(checkpoint_);
  result_.checkpoint = checkpoint_.view();
  return result_;
}

format::Status Drain::status(bool final) const {
  const Anchor& anchor = state_.timebase.latest();
  const Header& header = journal_.header();
  const int64_t later = std::max<int64_t>(assembler_.last_time() - anchor.time, 0);
  return {.now = anchor.time + later,
          .wall = anchor.wall + later,
          .monotonic = anchor.monotonic + later,
          .dropped = header.dropped + assembler_.dropped() + (final ? header.waiting.load() : 0),
          .shortened = header.shortened};
}

void Drain::sweep(bool to_the_end) {
  const size_t count = journal_.header().lanes.load(std::memory_order_acquire);
  if (count > kMaxLanes) malformed("the journal has too many threads");
  if (count > state_.lanes.size()) state_.lanes.resize(count);
  for (uint32_t index = 0; index < count; ++index) {
    const Lane& shared = journal_.lane(index);
    LaneState& lane = state_.lanes[index];
    const uint64_t thread = shared.thread.load(std::memory_order_acquire);
    if (thread != lane.thread) {
      lane = {.thread = thread, .track = thread, .page = shared.first_page};
      assembler_.track(thread).tid = shared.tid;
    }
    if (thread == 0 || lane.retired || lane.page >= journal_.pages()) continue;
    const bool exited = shared.exited.load(std::memory_order_acquire) != 0;
    drain_lane(lane, to_the_end || exited);
    if (exited) {
      assembler_.end_thread(thread);
      lane.retired = true;
      result_.pages.push_back(lane.page);
      result_.lanes.push_back(index);
    }
  }
}

Assembler::Track& Drain::enter_track(const LaneState& lane) {
  Assembler::Track& thread = assembler_.track(lane.thread);
  if (lane.track == lane.thread) return thread;
  Assembler::Track& task = assembler_.track(lane.track);
  task.thread = lane.thread;
  task.inherits = lane.inherits;
  task.tid = thread.tid;
  task.name = thread.name;
  return task;
}

bool Drain::turn_page(LaneState& lane) {
  const uint64_t link = journal_.page(lane.page)[kLinkWord].load(std::memory_order_acquire);
  if (link == 0 || link > journal_.pages()) return false;
  if (result_.pages.size() > journal_.pages()) malformed("the journal's pages form a loop");
  result_.pages.push_back(lane.page);
  lane.page = static_cast<uint32_t>(link - 1);
  lane.word = 0;
  return true;
}

uint32_t Drain::chunk_site(uint32_t site) {
  if (site < chunk_sites_.size() && chunk_sites_[site] != 0) return chunk_sites_[site] - 1;
  const size_t size = journal_.header().sites_size.load(std::memory_order_acquire);
  if (size > kSiteArea.size || size < sites_read_) malformed("the journal's names are damaged");
  ByteReader in({journal_.at(kSiteArea) + sites_read_, size - sites_read_});
  while (in.remaining() > 0) sites_.push_back(read_site(in));
  sites_read_ = size;

  const bool known = site >= 1 && site <= sites_.size();
  const uint32_t index =
      assembler_.chunk().site(known ? sites_[site - 1] : format::Site{.name = "(unknown)"});
  if (site >= chunk_sites_.size()) chunk_sites_.resize(site + 1);
  chunk_sites_[site] = index + 1;
  return index;
}

void Drain::drain_lane(LaneState& lane, bool to_the_end) {
  Assembler::Track* track = &enter_track(lane);
  const Timebase& timebase = state_.timebase;
  const size_t most_pages = result_.pages.size() + kPagesPerPass;
  for (;;) {
    if (lane.word == kLinkWord) {
      if (!to_the_end && track->last_time > timebase.latest().time) return;
      if (!to_the_end && result_.pages.size() >= most_pages) {
        result_.behind = true;
        return;
      }
      if (!turn_page(lane)) return;
    }
    const std::span<const Word> words(journal_.page(lane.page) + lane.word, kLinkWord - lane.word);
    if (const size_t taken = assembler_.take_plain_edges(*track, words, timebase, chunk_sites_)) {
      lane.word += static_cast<uint32_t>(taken);
      continue;
    }
    const uint64_t word = words.front().load(std::memory_order_acquire);
    if (word == 0) return;
    const int64_t time = timebase.time_of(word);
    const uint32_t code = static_cast<uint16_t>(word);
    ++lane.word;
    if (code >= kEnd) {
      assembler_.end_scope(*track, code - kEnd, std::max(time, track->last_time));
    } else if (code < kLong) {
      assembler_.begin_scope(*track, chunk_site(code), code, time);
    } else if (gather(lane, code - kLong)) {
      apply(lane, track, time);
    } else {
      return;
    }
  }
}

bool Drain::gather(LaneState& lane, size_t words) {
  entry_.clear();
  for (; words > 0; --words) {
    if (lane.word == kLinkWord && !turn_page(lane)) return false;
    entry_.fixed(journal_.page(lane.page)[lane.word++].load(std::memory_order_relaxed));
  }
  return true;
}

void Drain::apply(LaneState& lane, Assembler::Track*& track, int64_t time) {
  ByteReader in(entry_.view());
  switch (const auto type = in.fixed<Entry>()) {
    case Entry::scope_begin:
    case Entry::span_begin: {
      const uint32_t key = key_of(in.uint());
      const format::Ticket ticket{.number = in.uint(), .flags = in.index(UINT32_MAX)};
      const std::string_view fields = in.raw(in.remaining());
      const uint32_t site = spelled_sites_.find(fields, [&] {
        ByteReader again(fields);
        return assembler_.chunk().site(read_site(again));
      });
      if (type == Entry::scope_begin) {
        assembler_.begin_scope(*track, site, key, time, ticket);
      } else {
        assembler_.begin_span(*track, site, key, time, ticket);
      }
      return;
    }
    case Entry::step_begin: {
      const uint32_t key = key_of(in.uint());
      const auto flags = static_cast<unsigned>(in.uint());
      const int64_t number = in.sint();
      const std::string name(in.bytes());
      if ((flags & StepFlags::kDatedBack) != 0) time = in.sint();
      assembler_.begin_step(*track, {.key = key, .name = name, .number = number, .start = time},
                            flags);
      return;
    }
    case Entry::step_number: {
      const uint64_t token = in.uint();
      Assembler::renumber_step(assembler_.track(track_of(token)), key_of(token), in.sint());
      return;
    }
    case Entry::scope_end:
    case Entry::span_end:
    case Entry::step_end:
    case Entry::synced:
    case Entry::late_value_end:
      if (!apply_end(entry_.view(), time, &lane)) {
        foreign_ends_.push_back({.entry = std::string(entry_.view()), .time = time});
      }
      return;
    case Entry::value: {
      const std::string_view fields = entry_.view().substr(sizeof type);
      const NamedValue named = read_value(in);
      const uint32_t series = spelled_series_.find(
          fields.substr(0, fields.size() - in.remaining() - sizeof named.value),
          [&] { return assembler_.chunk().series(named.series); });
      assembler_.add_value(*track, series, named.value, time, named.series.is_counter());
      return;
    }
    case Entry::event: {
      const std::string_view name = in.bytes();
      assembler_.add_event(*track, name, in.bytes(), time);
      return;
    }
    case Entry::stack:
      assembler_.chunk().add_stack(read_stack(in));
      track->last_time = std::max(track->last_time, time);
      return;
    case Entry::track:
      lane.track = in.uint();
      lane.inherits = in.uint();
      track = &enter_track(lane);
      track->first_time = std::min(track->first_time, time);
      return;
    case Entry::thread_name:
      assembler_.track(lane.thread).name = track->name = in.bytes();
      track->first_time = std::min(track->first_time, time);
      return;
    case Entry::property: {
      const std::string key(in.bytes());
      state_.properties[key] = in.bytes();
      state_.properties_changed = true;
      Assembler::end_sample(*track);  // a property may say from when on readings hold
      return;
    }
    case Entry::late_value: {
      const uint32_t key = key_of(in.uint());
      assembler_.begin_late_value(*track, key, in.raw(in.remaining()), time);
      return;
    }
    case Entry::lag:
      track->last_time = std::max(track->last_time, time);
      assembler_.chunk().add_lag(format::read_lag(in, 0));
      return;
    case Entry::device_interval:
    case Entry::memory: {
      // The chunk's times must reach from the scope's start to here.
      track->last_time = std::max(track->last_time, time);
      const int64_t begun = in.sint();
      type == Entry::memory ? assembler_.chunk().add_memory(read_memory(in), begun)
                            : assembler_.chunk().add_device_interval(read_interval(in), begun);
      return;
    }
  }
  malformed("the journal has an entry of an unknown type");
}

// With a `source`, takes only an interval's end that came from the thread of its begin.
bool Drain::apply_end(std::string_view entry, int64_t time, const LaneState* source) {
  ByteReader in(entry);
  const auto type = in.fixed<Entry>();
  const uint64_t token = in.uint();
  Assembler::Track* track = assembler_.find_track(track_of(token));
  if (track != nullptr && type == Entry::late_value_end) {
    const bool present = in.uint() != 0;
    return assembler_.end_late_value(*track, key_of(token),
                                     present ? std::optional(in.fixed<double>()) : std::nullopt);
  }
  if (track == nullptr || (source != nullptr && source->thread != track->thread)) return false;
  if (type == Entry::synced) return assembler_.mark_synced(*track, key_of(token), in.uint() != 0);
  // On its own thread, an end follows all that came before it; a step's does so strictly.
  if (source != nullptr) time = std::max(time, track->last_time + (type == Entry::step_end));

  if (type == Entry::scope_end) return assembler_.end_scope(*track, key_of(token), time);
  if (type == Entry::span_end)
    return assembler_.end_span(*track, key_of(token), time, in.uint() != 0);
  const auto how = static_cast<StepEnd>(in.uint());
  const int64_t number = in.sint();
  if (how == StepEnd::dated_back) time = std::min(time, in.sint());
  counters_.clear();
  for (size_t left = in.count(); left > 0; --left) counters_.push_back(read_value(in));
  return assembler_.end_step(*track, key_of(token), time, number, how == StepEnd::withdrawn,
                             counters_);
}

// A begin was written before its end, so one more sweep finds it. What is unmatched even then
// began before this recording, or was dropped.
void Drain::resolve_foreign_ends() {
  // An end moves its track's time on, so all that came before it there must be in.
  if (!foreign_ends_.empty()) sweep(true);
  for (;;) {
    std::erase_if(foreign_ends_, [&](const ForeignEnd& end) {
      return apply_end(end.entry, end.time, nullptr) || end.retried;
    });
    if (foreign_ends_.empty()) return;
    for (ForeignEnd& end : foreign_ends_) end.retried = true;
    sweep(true);
  }
}

}  // namespace stepscope::journal
