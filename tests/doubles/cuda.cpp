// A CUDA driver whose streams are timelines on the host's clock. It returns the documented errors,
// and aborts where the real one would initialise, create a context or crash.
//
// DOUBLE_CUDA_GPUS has a byte of each device's UUID, in CUDA's order. DOUBLE_STUB makes it a stub.
#include <cuda.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <deque>
#include <mutex>
#include <queue>
#include <string>
#include <thread>
#include <vector>

struct CUstream_st {
  CUctx_st* context = nullptr;
  unsigned long long id = 0;
  bool blocking = true;
  int64_t busy_until = 0;
};

struct CUctx_st {
  int device = 0;
  unsigned long long id = 0;  // 0 while it is not active
  int references = 0;
  CUstream_st legacy;
  CUstream_st per_thread;
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> queued;  // their ends
};

struct CUevent_st {
  CUctx_st* context = nullptr;
  unsigned long long context_id = 0;
  int64_t time = 0;  // 0 until it is recorded
};

namespace {

struct Write {
  int64_t time;
  void* to;
  const void* from;  // read when the time comes; if null, `bytes` is written
  uint64_t bytes;
  size_t size;
};

struct State {
  std::recursive_mutex mutex;
  pid_t started_by = 0;
  bool torn_down = false;
  bool one_queue = false;
  CUresult sticky = CUDA_SUCCESS;
  unsigned long long ids = 0;
  std::array<CUctx_st, 4> contexts;
  std::deque<CUstream_st> streams;
  std::deque<CUevent_st> events;
  std::vector<Write> writes;
  CUstream capturing = nullptr;
  int capture_harm = 0;
};
State& state = *new State;
thread_local CUcontext current = nullptr;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

[[noreturn]] void violate(const char* rule) {
  std::fprintf(stderr, "CUDA double: %s\n", rule);
  std::abort();
}

int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

std::string gpus() {
  const char* list = std::getenv("DOUBLE_CUDA_GPUS");
  return list != nullptr ? list : "ab";
}

bool is_stub() { return std::getenv("DOUBLE_STUB") != nullptr; }

template <class Call>
CUresult api(Call call) {
  if (is_stub()) return CUDA_ERROR_STUB_LIBRARY;
  if (state.started_by != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  const std::scoped_lock lock(state.mutex);
  if (state.torn_down) violate("it was called after its exit handler");
  return call();
}

CUstream resolve(CUstream stream) {
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD)
    return stream;
  if (current == nullptr) return nullptr;
  return stream == CU_STREAM_PER_THREAD ? &current->per_thread : &current->legacy;
}

int64_t position(CUstream stream) {
  int64_t time = std::max(now(), stream->busy_until);
  const CUstream_st& legacy = stream->context->legacy;
  if (state.one_queue || stream->blocking) time = std::max(time, legacy.busy_until);
  for (const CUstream_st& other : state.streams) {
    if (stream == &legacy && other.blocking && other.context == stream->context)
      time = std::max(time, other.busy_until);
  }
  return time;
}

void sleep_until(int64_t time) {
  std::this_thread::sleep_for(std::chrono::nanoseconds(time - now()));
}

// The context's launch queue blocks the host while it is full.
void wait_for_room(CUstream stream) {
  constexpr size_t kEntries = 1024;
  std::unique_lock lock(state.mutex);
  auto& queued = stream->context->queued;
  while (!queued.empty() && (queued.top() <= now() || queued.size() >= kEntries)) {
    const int64_t end = queued.top();
    queued.pop();
    lock.unlock();
    sleep_until(end);
    lock.lock();
  }
}

bool harms_capture() {
  const bool harms = state.capturing != nullptr && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  state.capture_harm += harms ? 1 : 0;
  return harms;
}

bool joins_capture(CUstream stream) {
  return stream == state.capturing || (state.capturing != nullptr && state.capturing->blocking &&
                                       stream == &stream->context->legacy);
}

CUresult status_of(CUevent event) {
  if (event->context_id != event->context->id) return CUDA_ERROR_INVALID_CONTEXT;
  if (state.sticky != CUDA_SUCCESS) return state.sticky;
  if (harms_capture()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  const int64_t time = now();
  std::erase_if(state.writes, [&](const Write& write) {
    if (write.time <= time)
      std::memcpy(write.to, write.from != nullptr ? write.from : &write.bytes, write.size);
    return write.time <= time;
  });
  return event->time > time ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

template <class Value, class Given>
CUresult give(Value* out, Given value) {
  *out = static_cast<Value>(value);
  return CUDA_SUCCESS;
}

template <class Call>
CUresult on_stream(CUstream stream, Call call) {
  return api([&] {
    return resolve(stream) != nullptr ? call(resolve(stream)) : CUDA_ERROR_INVALID_CONTEXT;
  });
}

}  // namespace

// What the program under test does to its device.
extern "C" {

void double_use_device(int device) {
  const std::scoped_lock lock(state.mutex);
  if (state.started_by == 0) {
    state.started_by = getpid();
    std::atexit([] {
      const std::scoped_lock exiting(state.mutex);
      state.torn_down = true;
    });
  }
  current = &state.contexts.at(static_cast<size_t>(device));
  if (current->id == 0)
    *current = {device, ++state.ids, 1, {current, ++state.ids}, {current, ++state.ids}};
}

CUstream double_new_stream(int blocking) {
  const std::scoped_lock lock(state.mutex);
  return &state.streams.emplace_back(CUstream_st{current, ++state.ids, blocking != 0});
}

// Returns when it starts, on the monotonic clock.
int64_t double_launch(CUstream stream, int64_t nanoseconds) {
  wait_for_room(resolve(stream));
  const std::scoped_lock lock(state.mutex);
  const int64_t start = position(resolve(stream));
  resolve(stream)->context->queued.push(resolve(stream)->busy_until = start + nanoseconds);
  return start;
}

// As from or to pageable memory: it follows the stream's work, and the host waits for it.
void double_copy(CUstream stream, int64_t nanoseconds) {
  sleep_until(double_launch(stream, nanoseconds) + nanoseconds);
}

void double_wait_for_stream(CUstream stream, CUstream other) {
  const std::scoped_lock lock(state.mutex);
  resolve(stream)->busy_until = std::max(resolve(stream)->busy_until, resolve(other)->busy_until);
}

void double_write(CUstream stream, void* to, uint64_t bytes, size_t size) {
  const std::scoped_lock lock(state.mutex);
  state.writes.push_back({position(resolve(stream)), to, nullptr, bytes, size});
}

int64_t double_work_left(CUstream stream) {
  const std::scoped_lock lock(state.mutex);
  return std::max<int64_t>(resolve(stream)->busy_until - now(), 0);
}

// Null ends it. Returns how many calls have broken a capture or put something in one.
int double_capture(CUstream stream) {
  const std::scoped_lock lock(state.mutex);
  state.capturing = stream;
  return state.capture_harm;
}

void double_reset_device() {
  const std::scoped_lock lock(state.mutex);
  current->id = 0;
}

void double_fail() {
  const std::scoped_lock lock(state.mutex);
  state.sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
}

// As with CUDA_DEVICE_MAX_CONNECTIONS=1, every stream waits behind the default one.
void double_share_one_queue() { state.one_queue = true; }

int64_t double_events() {
  const std::scoped_lock lock(state.mutex);
  return std::ssize(state.events);
}

int double_current_device() { return current != nullptr ? current->device : -1; }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) { violate("it was initialised"); }

CUresult cuGetErrorString(CUresult error, const char** text) {
  return give(text, error == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
                                                        : "error");
}

CUresult cuDriverGetVersion(int* version) {
  return is_stub() ? CUDA_ERROR_STUB_LIBRARY : give(version, 13000);
}

CUresult cuDeviceGetCount(int* count) {
  return api([&] { return give(count, gpus().size()); });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return api([&] {
    std::memset(uuid->bytes, 0x11 * (gpus().at(static_cast<size_t>(device)) - 'a' + 10),
                sizeof uuid->bytes);
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* /*flags*/, int* active) {
  return api([&] { return give(active, state.contexts.at(static_cast<size_t>(device)).id != 0); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return api([&] {
    CUctx_st& primary = state.contexts.at(static_cast<size_t>(device));
    if (primary.id == 0) violate("a context was created");
    if (++primary.references > 8) violate("a context was retained and not released");
    return give(context, &primary);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return api([&] {
    if (--state.contexts.at(static_cast<size_t>(device)).references == 0)
      violate("a context was destroyed");
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return api([&] { return give(context, current); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return api([&] { return give(&current, context); });
}

CUresult cuCtxSynchronize() {
  int64_t until = 0;
  const CUresult result = api([&] {
    if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    if (std::getenv("STEPSCOPE_AB") == nullptr) violate("the device was synchronised");
    until = std::max(current->legacy.busy_until, current->per_thread.busy_until);
    for (const CUstream_st& stream : state.streams)
      until = std::max(until, stream.context == current ? stream.busy_until : 0);
    return CUDA_SUCCESS;
  });
  std::this_thread::sleep_for(std::chrono::nanoseconds(until - now()));
  return result;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return api([&] {
    return current != nullptr ? give(device, current->device) : CUDA_ERROR_INVALID_CONTEXT;
  });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return api(
      [&] { return context->id != 0 ? give(id, context->id) : CUDA_ERROR_CONTEXT_IS_DESTROYED; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return on_stream(nullptr, [&](CUstream) {
    if (flags != CU_STREAM_NON_BLOCKING)
      violate("a stream that waits for the program's was created");
    return give(stream, double_new_stream(0));
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return on_stream(stream, [&](CUstream found) { return give(context, found->context); });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return on_stream(stream, [&](CUstream found) { return give(id, found->id); });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return on_stream(stream, [&](CUstream found) {
    if (found != state.capturing && joins_capture(found)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    return give(status, found == state.capturing);
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return on_stream(nullptr, [&](CUstream) {
    if ((flags & CU_EVENT_DISABLE_TIMING) != 0) violate("an event cannot be timed");
    return give(event, &state.events.emplace_back(CUevent_st{current, current->id}));
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return on_stream(stream, [&](CUstream found) {
    if (state.sticky != CUDA_SUCCESS) return state.sticky;
    if (event->context_id != found->context->id) return CUDA_ERROR_INVALID_HANDLE;
    state.capture_harm += joins_capture(found) ? 1 : 0;
    return give(&event->time, found->busy_until = position(found));
  });
}

CUresult cuEventQuery(CUevent event) {
  return api([&] { return status_of(event); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return api([&] {
    if (start->time == 0 || end->time == 0) return CUDA_ERROR_INVALID_HANDLE;
    for (CUevent event : {start, end}) {
      if (const CUresult status = status_of(event); status != CUDA_SUCCESS) return status;
    }
    constexpr double kDrift = 1.000008;
    return give(milliseconds, static_cast<double>(end->time - start->time) * kDrift / 1e6);
  });
}

CUresult cuMemHostAlloc(void** memory, size_t size, unsigned /*flags*/) {
  return on_stream(nullptr, [&](CUstream) {
    return harms_capture() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                           : give(memory, std::memset(new char[size], 0x5a, size));
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return on_stream(stream, [&](CUstream found) {
    state.capture_harm += joins_capture(found) ? 1 : 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    state.writes.push_back({position(found), to, reinterpret_cast<const void*>(from), 0, size});
    return CUDA_SUCCESS;
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
