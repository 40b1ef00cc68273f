// For a build without NVTX's headers.
#include "probe/nvtx.hpp"

namespace stepscope::probe::nvtx {

bool built_in() { return false; }
void push(const std::string& /*name*/) {}
void pop() {}
uint64_t start(const std::string& /*name*/, std::optional<int64_t> /*payload*/) { return 0; }
void end(uint64_t /*range*/) {}

}  // namespace stepscope::probe::nvtx
