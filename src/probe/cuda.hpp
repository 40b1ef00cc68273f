// The CUDA that the program has started. Nothing here initialises it or creates a context.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "probe/gpus.hpp"

namespace stepscope::probe::cuda {

bool running();

// Those that the program has a primary context on.
std::vector<Gpu> active_gpus();

// The one call that waits, for all work on those GPUs.
void synchronize();

// For `doctor`: loads the driver if need be. Returns whether it is usable, and what it is or why
// not.
std::pair<bool, std::string> describe_driver();

struct Stream {
  void* handle = nullptr;
  int device = -1;  // whose default stream a null handle means; -1 for the current context's
};

struct Context;

// Without a context, `problem` says why; it is null while the stream is being captured.
struct Position {
  Context* context = nullptr;
  void* stream = nullptr;
  const char* problem = nullptr;
  // An event on the legacy stream makes all blocking streams wait for each other. With this, it
  // goes on the thread's own stream, which follows the legacy one and no other.
  bool spares_others = false;
};
Position locate(const Stream& stream);

// Each queues something that collect() hands back under `tag`. Returns why not, or null.
const char* queue_stamp(const Position& position, uint64_t tag);
const char* queue_copy(const Position& position, uint64_t tag, uintptr_t address, size_t size);

struct Result {
  uint64_t tag = 0;
  const char* problem = nullptr;
  uint32_t device = 0;
  uint64_t stream = 0;
  int64_t monotonic = 0;
  int64_t uncertainty = 0;  // of `monotonic`
  int64_t device_time = 0;  // on the device's clock, for differences
  uint64_t bytes = 0;       // of a copy
};

// Appends what has finished. It makes a context current, so it is for a thread of ours.
void collect(std::vector<Result>& results);

// Of one context; more are refused until some are collected.
inline constexpr size_t kMostQueued = 16384;

// A child of a process that has started CUDA cannot use it.
void abandon_in_child();

}  // namespace stepscope::probe::cuda
