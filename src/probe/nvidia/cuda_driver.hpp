#pragma once

#include <cuda.h>

#include "probe/library.hpp"

namespace stepscope::probe::cuda {

// The header's macros hide which version a name means, so the symbols are named in full.
class Driver {
 public:
  // Null until the program has loaded and initialised it.
  static const Driver* running();
  static void abandon_in_child();

  explicit Driver(const Library& library);
  [[nodiscard]] const char* describe(CUresult result) const;

  // Null unless the program has created it.
  [[nodiscard]] CUcontext primary_context(int device) const;

  const char* missing = nullptr;  // a call that it lacks and we need

  decltype(cuGetErrorString)* error_string;
  decltype(cuDriverGetVersion)* version;
  decltype(cuDeviceGetCount)* device_count;
  decltype(cuDeviceGetUuid)* device_uuid;
  decltype(cuDevicePrimaryCtxGetState)* primary_state;
  decltype(cuDevicePrimaryCtxRetain)* retain_primary;
  decltype(cuDevicePrimaryCtxRelease)* release_primary;
  decltype(cuCtxGetCurrent)* current_context;
  decltype(cuCtxSetCurrent)* set_context;
  CUresult (*current_device)(CUdevice*);
  decltype(cuThreadExchangeStreamCaptureMode)* exchange_capture_mode;
  decltype(cuStreamCreate)* create_stream;
  CUresult (*stream_context)(CUstream, CUcontext*);
  decltype(cuStreamIsCapturing)* is_capturing;
  decltype(cuEventCreate)* create_event;
  decltype(cuEventRecord)* record;
  decltype(cuEventQuery)* query;
  decltype(cuEventElapsedTime)* elapsed;
  decltype(cuMemHostAlloc)* allocate_pinned;
  decltype(cuMemcpyDtoHAsync)* copy_to_host;

  CUresult (*synchronize)();

  // Null before CUDA 12.
  CUresult (*context_id)(CUcontext, unsigned long long*);
  CUresult (*stream_id)(CUstream, unsigned long long*);
};

// Makes a context this thread's for a while.
class Current {
 public:
  Current(const Driver& driver, CUcontext context) : driver_(driver), context_(context) {
    result_ = driver.current_context(&before_);
    if (result_ == CUDA_SUCCESS && before_ != context) result_ = driver.set_context(context);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    if (result_ == CUDA_SUCCESS && before_ != context_) driver_.set_context(before_);
  }

  [[nodiscard]] CUresult result() const { return result_; }

 private:
  const Driver& driver_;
  CUcontext context_;
  CUcontext before_ = nullptr;
  CUresult result_;
};

// Without this, a query or an allocation would break a graph that any thread is capturing.
class Relaxed {
 public:
  explicit Relaxed(const Driver& driver) : driver_(driver) { driver.exchange_capture_mode(&mode_); }
  Relaxed(const Relaxed&) = delete;
  Relaxed& operator=(const Relaxed&) = delete;
  ~Relaxed() { driver_.exchange_capture_mode(&mode_); }

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace stepscope::probe::cuda
