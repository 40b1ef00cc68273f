#include "record/sampling.hpp"

#include <cmath>

#include "probe/cuda.hpp"
#include "probe/machine.hpp"
#include "record/recorder.hpp"

namespace stepscope::record {
namespace {

// With ten sources and a tick a second, they stay within 0.1% of a core on any machine.
constexpr int64_t kCreditPerTick = 100'000;
constexpr int64_t kMostCredit = 1'500'000;

constexpr int64_t kBetweenBlockingReads = 1'000'000'000;

}  // namespace

Sampling::Sampling(std::shared_ptr<Rings> rings, bool worker)
    : rings_(std::move(rings)),
      choice_(probe::GpuChoice::from_environment()),
      worker_(worker),
      may_block_from_(os::monotonic_ns() + kBetweenBlockingReads / 2) {
  host_sources_.push_back({probe::process_source(files_), kMostCredit});
  if (worker) return;
  host_sources_.push_back({probe::threads_source(files_), kMostCredit});
  for (probe::Source& source : probe::machine_sources(files_)) {
    host_sources_.push_back({std::move(source), kMostCredit});
  }
}

// Until the program has a context, only a list of one GPU says which it will use.
void Sampling::follow_gpus(probe::Sample& sample) {
  std::vector<probe::Gpu> wanted = probe::cuda::active_gpus();
  const bool guessing = wanted.empty();
  if (!guessing) {
    set_property(std::string(format::kAsyncDeviceProperty), "cuda");
  } else if (!worker_ && gpus_.empty() && choice_.visible && choice_.visible->size() == 1) {
    wanted = *choice_.visible;
  }
  if (wanted.empty() || wanted == gpus_) return;
  gpus_ = wanted;
  Recorder::leave_drivers_before_exit();
  const int64_t changed = os::monotonic_ns() + rings_->clock.offset();
  std::vector<Paced> sources;
  for (probe::Source& source : probe::gpu_sources(gpus_, choice_.in_bus_order, sample)) {
    sources.push_back({std::move(source), kMostCredit});
  }
  gpu_sources_ = std::move(sources);
  // The program changed CUDA_VISIBLE_DEVICES after we had read it.
  if (std::exchange(guessed_, guessing) && !guessing && !properties_["device.gpu0"].empty() &&
      sample.devices["gpu0"] != properties_["device.gpu0"]) {
    set_property(std::string(format::kWrongGpuProperty), std::to_string(changed));
  }
  for (const auto& [prefix, device] : sample.devices) {
    if (properties_.contains("unavailable." + prefix)) set_property("unavailable." + prefix, "");
  }
  Recorder::leave_drivers_before_exit();
}

void Sampling::read(Paced& paced, probe::Sample& sample, bool last) {
  paced.credit_ns = std::min(paced.credit_ns + kCreditPerTick, kMostCredit);
  if (last ? paced.source.blocks : paced.credit_ns < 0) return;
  const int64_t before = os::thread_cpu_ns();
  sample.now = os::monotonic_ns();
  paced.source.read(sample);
  // One slow read, such as a driver's first, must not silence a source for minutes.
  const int64_t cost = os::thread_cpu_ns() - before;
  paced.credit_ns -= std::min(cost, 2 * std::exchange(paced.last_cost_ns, cost));
  store(sample);
  sample = {};
}

void Sampling::take() {
  probe::Sample sample;
  for (Paced& paced : host_sources_) read(paced, sample, false);
  follow_gpus(sample);
  const bool may_block = os::monotonic_ns() >= may_block_from_;
  if (may_block) may_block_from_ = os::monotonic_ns() + kBetweenBlockingReads * 9 / 10;
  for (Paced& paced : gpu_sources_) {
    if (may_block || !paced.source.blocks) read(paced, sample, false);
  }
  store(sample);
}

void Sampling::finish(bool with_drivers) {
  probe::Sample sample;
  for (Paced& paced : host_sources_) read(paced, sample, true);
  if (with_drivers) {
    follow_gpus(sample);
    for (Paced& paced : gpu_sources_) read(paced, sample, true);
    store(sample);
  } else {
    [[maybe_unused]] const auto* leaked = new auto(std::move(gpu_sources_));
  }
  gpu_sources_.clear();
  files_.close_all();
  producer_.reset();
}

void Sampling::end_driver_threads() {
  if (gpus_.empty() || probe::cuda::running()) return;  // which has threads of its own
  gpus_.clear();
  gpu_sources_.clear();
}

SideProducer& Sampling::producer() {
  return producer_ ? *producer_ : producer_.emplace(rings_, "sampler");
}

void Sampling::set_property(const std::string& key, const std::string& value) {
  if (std::exchange(properties_[key], value) == value) return;
  producer()->add_property(key, value);
}

void Sampling::store(const probe::Sample& sample) {
  for (const auto& [prefix, device] : sample.devices) set_property("device." + prefix, device);
  for (const auto& [probe, why] : sample.unavailable) set_property("unavailable." + probe, why);
  for (const auto& [name, unit, is_change, value] : sample.readings) {
    const auto kind = is_change ? format::SeriesKind::change : format::SeriesKind::level;
    producer()->add_value({.name = name, .unit = unit, .kind = kind},
                          unit == "B/s" ? std::round(value)
                          : unit == "%" ? static_cast<float>(value)
                                        : value);
  }
}

}  // namespace stepscope::record
