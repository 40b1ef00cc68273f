#pragma once

#include <functional>
#include <memory>

#include "record/device_poller.hpp"
#include "record/identity.hpp"
#include "record/sampler.hpp"
#include "record/sites.hpp"
#include "record/writer.hpp"

namespace stepscope::record {

// The parts of one recording.
struct Session {
  struct Plan {
    std::filesystem::path run;
    format::Properties properties;
    bool worker = false;
    int64_t clock_offset = 0;
    int64_t started = 0;  // on the monotonic clock
    bool create_now = false;
    std::function<void()> gave_up;
  };

  // Throws StartError.
  static Session open(Plan plan, Sites& sites);

  void stop_probes(bool with_drivers) const;

  std::shared_ptr<Rings> rings;
  std::shared_ptr<Writer> writer;
  std::shared_ptr<Sampler> sampler;  // null if it is switched off
  std::shared_ptr<DevicePoller> device_poller;
  int64_t scopes_every = 1;
};

}  // namespace stepscope::record
