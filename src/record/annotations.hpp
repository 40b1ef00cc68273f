// Steps and scopes as NVTX ranges, whether or not anything is recording.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

namespace stepscope::record {

extern constinit std::atomic<bool> nvtx_is_on;
inline bool annotating() { return nvtx_is_on.load(std::memory_order_relaxed); }

// On if a tool is attached, unless STEPSCOPE_NVTX says otherwise.
void choose_annotations();

class NvtxRange {
 public:
  // Tools draw nested ranges on their thread, and the others on a row of the process.
  static NvtxRange nested(std::string_view name);
  static NvtxRange loose(std::string_view name, std::optional<int64_t> step = std::nullopt);

  // From any thread, in any order.
  void end();

 private:
  std::optional<uint64_t> id_;
  std::shared_ptr<std::atomic<bool>> ended_;
};

// Ends this thread's range of that name, and starts the next.
void annotate_mark(std::string_view name, std::optional<int64_t> next_step);

}  // namespace stepscope::record
