#include "probe/nvidia/cuda_clock.hpp"

#include <algorithm>
#include <cmath>

#include "os/process.hpp"

namespace stepscope::probe::cuda {
namespace {

constexpr int64_t kRenewAfter = 1'000'000'000;
constexpr int64_t kUsableFor = 30'000'000'000;
constexpr int64_t kLongestSpin = 200'000;
constexpr int64_t kNarrowEnough = 10'000;
constexpr int64_t kUsualLatency = 3'000;
constexpr int kTries = 3;

// The two clocks are taken to agree within 50 parts in a million.
int64_t drift(int64_t elapsed) { return std::abs(elapsed) / 20'000; }

}  // namespace

CUresult Clock::since_anchor(const Driver& driver, CUevent event, int64_t& elapsed) const {
  float milliseconds = 0;
  const CUresult result = driver.elapsed(&milliseconds, anchor_event_, event);
  elapsed = std::llround(static_cast<double>(milliseconds) * 1e6);
  return result;
}

CUresult Clock::renew(const Driver& driver) {
  CUresult result = CUDA_SUCCESS;
  if (stream_ == nullptr) result = driver.create_stream(&stream_, CU_STREAM_NON_BLOCKING);
  if (result == CUDA_SUCCESS && next_event_ == nullptr)
    result = driver.create_event(&next_event_, 0);
  if (result == CUDA_SUCCESS && !next_queued_) {
    const int64_t now = os::monotonic_ns();
    result = driver.record(next_event_, stream_);
    if (result == CUDA_SUCCESS) next_queued_ = now;
  }
  if (result != CUDA_SUCCESS) return result;

  // Streams share hardware queues, so it may wait behind the program's work, until a later call.
  do {
    result = driver.query(next_event_);
  } while (result == CUDA_ERROR_NOT_READY && os::monotonic_ns() - *next_queued_ < kLongestSpin);
  if (result != CUDA_SUCCESS) return result;

  Anchor next{.earliest = *std::exchange(next_queued_, std::nullopt), .latest = os::monotonic_ns()};
  if (anchor_) {
    int64_t elapsed = 0;
    result = since_anchor(driver, next_event_, elapsed);
    if (result != CUDA_SUCCESS) return result;
    next.device_time = anchor_->device_time + elapsed;
    const int64_t earliest = std::max(next.earliest, anchor_->earliest + elapsed - drift(elapsed));
    const int64_t latest = std::min(next.latest, anchor_->latest + elapsed + drift(elapsed));
    if (earliest <= latest) next = {next.device_time, earliest, latest};
  }
  anchor_ = next;
  std::swap(anchor_event_, next_event_);
  return CUDA_SUCCESS;
}

CUresult Clock::prepare(const Driver& driver) {
  const auto younger_than = [&](int64_t age) {
    return anchor_ && os::monotonic_ns() - anchor_->latest < age;
  };
  if (!next_queued_ && younger_than(kRenewAfter)) return CUDA_SUCCESS;
  // The first try after a rest is slow.
  CUresult result = renew(driver);
  for (int tries = 1; result == CUDA_SUCCESS && tries < kTries &&
                      anchor_->latest - anchor_->earliest > kNarrowEnough;
       ++tries) {
    result = renew(driver);
  }
  return result == CUDA_ERROR_NOT_READY && younger_than(kUsableFor) ? CUDA_SUCCESS : result;
}

CUresult Clock::read(const Driver& driver, CUevent event, int64_t queued, Result& result) {
  int64_t elapsed = 0;
  const CUresult status = since_anchor(driver, event, elapsed);
  if (status != CUDA_SUCCESS || !anchor_) return status;
  Anchor& anchor = *anchor_;
  // No event runs before it is queued, which narrows an anchor that had to wait.
  anchor.earliest = std::clamp(queued - elapsed - drift(elapsed), anchor.earliest, anchor.latest);
  const int64_t width = anchor.latest - anchor.earliest;
  result.monotonic =
      std::max(anchor.earliest + std::min(width / 2, kUsualLatency) + elapsed, queued);
  result.uncertainty = width + drift(elapsed);
  result.device_time = anchor.device_time + elapsed;
  return CUDA_SUCCESS;
}

}  // namespace stepscope::probe::cuda
