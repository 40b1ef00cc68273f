// For a build without cuda.h.
#include "probe/cuda.hpp"

namespace stepscope::probe::cuda {

constexpr const char* kAbsent = "this stepscope was built without CUDA's headers";

bool running() { return false; }
std::vector<Gpu> active_gpus() { return {}; }
void synchronize() {}
std::pair<bool, std::string> describe_driver() { return {false, kAbsent}; }
Position locate(const Stream& /*stream*/) { return {.problem = kAbsent}; }
const char* queue_stamp(const Position& /*position*/, uint64_t /*tag*/) { return kAbsent; }
const char* queue_copy(const Position& /*position*/, uint64_t /*tag*/, uintptr_t /*address*/,
                       size_t /*size*/) {
  return kAbsent;
}
void collect(std::vector<Result>& /*results*/) {}
void abandon_in_child() {}

}  // namespace stepscope::probe::cuda
