// The exported functions about devices and memory.
#include "format/found_work.hpp"
#include "probe/cuda.hpp"
#include "record/boundary.hpp"
#include "record/doctor.hpp"
#include "record/element.hpp"
#include "record/recorder.hpp"
#include "record/turns.hpp"

namespace {

using namespace stepscope;
using namespace stepscope::record;

constexpr unsigned kPublicMeasures =
    STEPSCOPE_MEASURE_DEVICE | STEPSCOPE_MEASURE_MEMORY | STEPSCOPE_MEASURE_PEAK_MEMORY;

constexpr stepscope_resident kUnknown{-1, -1, -1, -1};

stepscope_resident resident_of(const Measurements::Readings& readings) {
  if (!readings.host) return kUnknown;
  return {readings.host->current, readings.host_peak.value_or(-1), readings.host->virtual_bytes,
          readings.host->cpu_ns};
}

}  // namespace

stepscope_token stepscope_host_measured_begin(const stepscope_scope_info* info, unsigned measures,
                                              void* stream, int device) noexcept {
  return guarded([&] {
    return Recorder::get().measurements.begin(site_of(*info), measures, {stream, device});
  });
}

stepscope_token stepscope_measured_scope_begin(const stepscope_scope_info* info, unsigned measures,
                                               void* stream) noexcept {
  return stepscope_host_measured_begin(info, measures & kPublicMeasures, stream, -1);
}

stepscope_token stepscope_measured_span_begin(const stepscope_scope_info* info, unsigned measures,
                                              void* stream) noexcept {
  return stepscope_host_measured_begin(info, (measures & kPublicMeasures) | STEPSCOPE_HOST_SPAN,
                                       stream, -1);
}

void stepscope_host_stop_clock(stepscope_token token) noexcept {
  if (Measurements::is_handle(token))
    guarded([&] { Recorder::get().measurements.stop_clock(token); });
}

void stepscope_host_synced(stepscope_token token, int is_span) noexcept {
  guarded([&] {
    if (Measurements::is_handle(token)) token = Recorder::get().measurements.token_of(token);
    if (Producer* producer = token != 0 ? Producer::ready(true) : nullptr)
      producer->mark_synced(token, is_span != 0);
  });
}

void stepscope_host_note_memory(stepscope_text source, int64_t current, int64_t peak,
                                int then_reset) noexcept {
  guarded([&] {
    const probe::MemoryLevel level{.current = current,
                                   .peak = peak >= 0 ? std::optional(peak) : std::nullopt};
    Recorder::get().measurements.note_memory(view(source), current >= 0 ? &level : nullptr,
                                             then_reset != 0);
  });
}

int64_t stepscope_host_erased_peak() noexcept {
  return guarded([] { return Recorder::get().measurements.erased_host_peak(); });
}

void stepscope_host_resident(stepscope_resident* now) noexcept {
  *now = resident_of(guarded([] { return Recorder::get().measurements.read_process(); }));
}

stepscope_token stepscope_host_block_begin(stepscope_text name, unsigned measures,
                                           stepscope_resident* now) noexcept {
  Measurements::Readings readings;
  const stepscope_token token = guarded([&] {
    return Recorder::get().measurements.begin({.name = view(name)}, measures, {}, &readings);
  });
  *now = resident_of(readings);
  return token;
}

void stepscope_host_block_end(stepscope_token token, stepscope_resident* now,
                              stepscope_peak_visitor visit, void* context) noexcept {
  Measurements::Readings readings;
  guarded([&] {
    Measurements& measurements = Recorder::get().measurements;
    const auto end = measurements.finish(token, false, &readings);
    if (Producer* producer = end.token != 0 ? Producer::ready(true) : nullptr) {
      producer->end_scope(end.token, end.ticks != Ring::kNow ? end.ticks : producer->ticks());
    }
    // A forked child has none of its parent's blocks.
    if (!readings.host) readings.host = measurements.read_process().host;
  });
  *now = resident_of(readings);
  if (visit == nullptr) return;
  for (const auto& [source, peak] : readings.device_peaks) {
    visit(context, {source.data(), source.size()}, peak);
  }
}

void stepscope_host_block_abandon(stepscope_token token) noexcept {
  guarded([&] { Recorder::get().measurements.finish(token, true); });
}

void stepscope_host_value(stepscope_text name, stepscope_text unit, int kind,
                          double value) noexcept {
  if (kind == static_cast<int>(format::SeriesKind::work) && Turns::get() != nullptr &&
      !format::is_found_work(view(name)))
    stepscope_host_tally(name, value);
  guarded([&] {
    if (Producer* producer = Producer::ready()) {
      producer->add_value({view(name), view(unit), static_cast<format::SeriesKind>(kind)}, value);
    }
  });
}

stepscope_token stepscope_host_late_value(stepscope_text name, stepscope_text unit,
                                          int kind) noexcept {
  return guarded([&]() -> stepscope_token {
    Producer* producer = Producer::ready();
    if (producer == nullptr) return 0;
    return producer->begin_late_value(
        {view(name), view(unit), static_cast<format::SeriesKind>(kind)});
  });
}

void stepscope_host_give_value(stepscope_token token, const double* value) noexcept {
  guarded([&] {
    if (Producer* producer = token != 0 ? Producer::ready(true) : nullptr) {
      producer->end_late_value(token, value != nullptr ? std::optional(*value) : std::nullopt);
    }
  });
}

void stepscope_host_fetch_value(stepscope_token token, void* stream, int device, uintptr_t address,
                                int type) noexcept {
  const bool queued = guarded([&] {
    const auto poller = token != 0 ? Recorder::get().device_poller() : nullptr;
    const auto position = poller ? poller->prepare({stream, device}) : probe::cuda::Position();
    if (position.context == nullptr || element_size(type) == 0 || element_size(type) > 8)
      return false;
    poller->read_value(position, token, address, type);
    return true;
  });
  if (!queued) stepscope_host_give_value(token, nullptr);
}

void stepscope_host_fetch_lag(void* stream, int device, int spares_others) noexcept {
  guarded([&] {
    const Producer* producer = Producer::ready(true);
    const auto poller = producer != nullptr ? Recorder::get().device_poller() : nullptr;
    auto position = poller ? poller->prepare({stream, device}, false) : probe::cuda::Position();
    position.spares_others = spares_others != 0;
    if (position.context != nullptr) poller->read_lag(position, producer->track());
  });
}

void stepscope_host_lag(uint64_t track, int64_t time, int64_t lag, unsigned flags) noexcept {
  guarded([&] {
    if (Producer* producer = Producer::ready(true))
      producer->add_lag({.track = track, .time = time, .ns = lag, .flags = flags});
  });
}

int stepscope_host_cuda_running() noexcept {
  return guarded([] { return probe::cuda::running() ? 1 : 0; });
}

void stepscope_host_examine(stepscope_check_visitor visit, void* context) noexcept {
  guarded([&] {
    for (const auto& [name, available, detail] : examine_machine()) {
      visit(context, {name.data(), name.size()}, available ? 1 : 0, {detail.data(), detail.size()});
    }
  });
}
