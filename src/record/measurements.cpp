#include "record/measurements.hpp"

#include <algorithm>

#include "format/framing.hpp"
#include "journal/assembler.hpp"
#include "record/recorder.hpp"

namespace stepscope::record {

uint64_t Measurements::keep(uint64_t ticket, Open open) {
  const std::scoped_lock lock(mutex);
  open_.emplace(ticket, std::move(open));
  return kHandleBit | ticket;
}

uint64_t Measurements::begin(const format::Site& site, unsigned measures,
                             const probe::cuda::Stream& stream, Readings* readings) {
  Producer* producer = leaving_out_scopes() ? nullptr : Producer::ready();
  if (producer == nullptr && readings == nullptr && !annotating()) return 0;
  const bool span = (measures & STEPSCOPE_HOST_SPAN) != 0;
  // Scopes that never end must not use memory without bound.
  if (const std::scoped_lock lock(mutex); open_.size() >= journal::kMaxOpen) {
    if (producer != nullptr) ++producer->shared().journal.header().dropped;
    return 0;
  }
  const uint64_t ticket = new_ticket();
  Open open;
  if (annotating()) {
    const bool loose = span || Producer::get().in_task();
    open.range = loose ? NvtxRange::loose(site.name) : NvtxRange::nested(site.name);
  }
  open.memory = (producer != nullptr || readings != nullptr) &&
                (measures & (STEPSCOPE_MEASURE_MEMORY | STEPSCOPE_MEASURE_PEAK_MEMORY)) != 0;
  if (open.memory) {
    const auto level = enter_memory(producer, ticket, measures);
    if (readings != nullptr && level) *readings = {level, level->current};
  }
  if (producer != nullptr) begin_recorded(*producer, site, measures, stream, ticket, open);
  return keep(ticket, std::move(open));
}

void Measurements::begin_recorded(Producer& producer, const format::Site& site, unsigned measures,
                                  const probe::cuda::Stream& stream, uint64_t ticket, Open& open) {
  open.recording = producer.recording();
  if ((measures & STEPSCOPE_MEASURE_DEVICE) != 0) open.poller = Recorder::get().device_poller();
  if (open.poller) open.position = open.poller->prepare(stream);
  const bool on_device = open.position.context != nullptr;
  const format::Ticket stored{.number = on_device || open.memory ? ticket : 0,
                              .flags = on_device ? format::Ticket::kOnDevice : 0};

  open.begun = os::monotonic_ns() + producer.shared().clock.offset();
  open.token = (measures & STEPSCOPE_HOST_SPAN) != 0 ? producer.begin_span(site, stored)
                                                     : producer.begin_scope(site, stored);
  if (on_device && open.token != 0) {
    open.poller->begin_interval(open.position, ticket, open.begun);
  } else {
    open.poller.reset();
  }
}

uint64_t Measurements::annotate_step(uint64_t token, std::string_view name,
                                     std::optional<int64_t> number) {
  if (const std::scoped_lock lock(mutex); open_.size() >= journal::kMaxOpen) return token;
  return keep(new_ticket(), {.token = token, .range = NvtxRange::loose(name, number)});
}

std::optional<probe::MemoryLevel> Measurements::read_host() {
  const auto level = (host_ ? *host_ : host_.emplace()).read();
  level ? gauge_.note(format::kHostMemory, *level) : gauge_.note_unreadable(format::kHostMemory);
  return level;
}

std::optional<probe::MemoryLevel> Measurements::enter_memory(Producer* producer, uint64_t ticket,
                                                             unsigned measures) {
  constexpr int64_t kNoise = probe::ResidentMemory::kSlack / 4;  // not worth a reset
  const std::scoped_lock lock(mutex);
  const auto level = read_host();
  if ((measures & STEPSCOPE_MEASURE_PEAK_MEMORY) != 0 && level &&
      level->peak > level->current + kNoise) {
    const std::string problem = host_->reset_peak();
    if (problem.empty()) {
      erased_peak_ = std::max(erased_peak_, *level->peak);
      gauge_.note_reset(format::kHostMemory);
    } else if (producer != nullptr &&
               std::exchange(told_of_reset_problem_, producer->recording()) !=
                   producer->recording()) {
      producer->add_property("unavailable.host_peak_reset", problem);
    }
  }
  gauge_.enter(ticket, (measures & STEPSCOPE_HOST_DEVICE_MEMORY) != 0);
  return level;
}

void Measurements::leave_memory(Producer* producer, uint64_t ticket, const Open& open,
                                Readings* readings) {
  const std::scoped_lock lock(mutex);
  const auto level = read_host();
  if (readings != nullptr) readings->host = level;
  for (const format::MemoryUse& use : gauge_.leave(ticket)) {
    const bool detail = use.source.find('/') != std::string_view::npos;
    if (producer != nullptr && !detail) producer->add_memory(use, open.begun, open.stopped);
    if (readings == nullptr) continue;
    const int64_t peak = gauge_.level(use.source) - use.delta + use.peak;
    if (use.source == format::kHostMemory) {
      readings->host_peak = peak;
    } else {
      readings->device_peaks.emplace_back(use.source, peak);
    }
  }
}

Measurements::Readings Measurements::read_process() {
  const std::scoped_lock lock(mutex);
  Readings readings{.host = read_host()};
  if (readings.host && readings.host->peak) {
    readings.host_peak = std::max(*readings.host->peak, erased_peak_);
  }
  return readings;
}

void Measurements::stop_clock(uint64_t handle) {
  const uint64_t ticket = handle & ~kHandleBit;
  const Producer* producer = Producer::ready(true);
  std::unique_lock lock(mutex);
  auto found = open_.find(ticket);
  if (found != open_.end() && found->second.poller) {
    const std::shared_ptr<DevicePoller> poller = std::move(found->second.poller);
    const probe::cuda::Position position = found->second.position;
    lock.unlock();
    poller->end_interval(position, ticket);
    lock.lock();
    found = open_.find(ticket);
  }
  if (found != open_.end() && producer != nullptr) found->second.stopped = producer->ticks();
}

Measurements::Finished Measurements::finish(uint64_t handle, bool abandoned, Readings* readings) {
  const uint64_t ticket = handle & ~kHandleBit;
  std::unique_lock lock(mutex);
  auto node = open_.extract(ticket);
  lock.unlock();
  if (node.empty()) return {};
  Open& open = node.mapped();
  if (open.poller) {
    abandoned ? open.poller->abandon_interval(ticket)
              : open.poller->end_interval(open.position, ticket);
  }
  Producer* producer = Producer::ready(true);
  const bool recorded = producer != nullptr && producer->recording() == open.recording;
  if (recorded && open.stopped == Ring::kNow) open.stopped = producer->ticks();
  if (open.memory)
    leave_memory(recorded && !abandoned ? producer : nullptr, ticket, open, readings);
  open.range.end();
  return {open.token, open.stopped};
}

uint64_t Measurements::token_of(uint64_t handle) {
  const std::scoped_lock lock(mutex);
  const auto found = open_.find(handle & ~kHandleBit);
  return found == open_.end() ? 0 : found->second.token;
}

void Measurements::note_memory(std::string_view source, const probe::MemoryLevel* level,
                               bool then_reset) {
  const std::scoped_lock lock(mutex);
  level != nullptr ? gauge_.note(source, *level) : gauge_.note_unreadable(source);
  if (then_reset) gauge_.note_reset(source);
}

int64_t Measurements::erased_host_peak() {
  const std::scoped_lock lock(mutex);
  return erased_peak_;
}

// The recorder leaks a reference to its own poller first. An earlier recording's has stopped.
void Measurements::abandon_in_child() {
  open_.clear();
  gauge_ = {};
  host_.reset();
  erased_peak_ = 0;
}

}  // namespace stepscope::record
