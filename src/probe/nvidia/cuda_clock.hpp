#pragma once

#include <optional>

#include "probe/cuda.hpp"
#include "probe/nvidia/cuda_driver.hpp"

namespace stepscope::probe::cuda {

// Puts one context's events on the host's clock. CUDA gives only differences, as float32
// milliseconds, which are coarse after minutes. So each event is measured from a recent anchor: an
// event on a stream of our own, which ran between two readings of the host's clock.
//
// The context must be current.
class Clock {
 public:
  // Renews the anchor if it is due. CUDA_ERROR_NOT_READY while there is none that is recent.
  CUresult prepare(const Driver& driver);

  // For a finished event that was queued no earlier than `queued`.
  CUresult read(const Driver& driver, CUevent event, int64_t queued, Result& result);

 private:
  struct Anchor {
    int64_t device_time = 0;
    int64_t earliest = 0;
    int64_t latest = 0;
  };

  CUresult renew(const Driver& driver);
  CUresult since_anchor(const Driver& driver, CUevent event, int64_t& elapsed) const;

  CUstream stream_ = nullptr;
  CUevent anchor_event_ = nullptr;
  CUevent next_event_ = nullptr;
  std::optional<Anchor> anchor_;
  std::optional<int64_t> next_queued_;
};

}  // namespace stepscope::probe::cuda
