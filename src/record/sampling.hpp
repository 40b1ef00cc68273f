#pragma once

#include <map>

#include "probe/gpus.hpp"
#include "probe/kernel_files.hpp"
#include "record/side_producer.hpp"

namespace stepscope::record {

// What the sampler does at each tick.
class Sampling {
 public:
  // A worker leaves the machine to its main process.
  Sampling(std::shared_ptr<Rings> rings, bool worker);

  void take();
  void finish(bool with_drivers);

  // NVML keeps a thread, and is opened again by the next sample.
  void end_driver_threads();
  void abandon_in_child() { files_.close_all(); }

 private:
  // Each source earns CPU time at each tick, and waits while it is in debt.
  struct Paced {
    probe::Source source;
    int64_t credit_ns = 0;
    int64_t last_cost_ns = 0;
  };

  void follow_gpus(probe::Sample& sample);
  void read(Paced& paced, probe::Sample& sample, bool last);
  SideProducer& producer();
  void store(const probe::Sample& sample);
  void set_property(const std::string& key, const std::string& value);

  std::shared_ptr<Rings> rings_;
  std::optional<SideProducer> producer_;
  probe::KernelFiles files_;
  probe::GpuChoice choice_;
  bool worker_;
  std::vector<probe::Gpu> gpus_;
  bool guessed_ = false;  // from the environment
  std::vector<Paced> host_sources_;
  std::vector<Paced> gpu_sources_;
  int64_t may_block_from_ = 0;
  std::map<std::string, std::string> properties_;
};

}  // namespace stepscope::record
