#include "record/annotations.hpp"

#include <map>
#include <vector>

#include "probe/nvtx.hpp"
#include "record/settings.hpp"

namespace stepscope::record {

constinit std::atomic<bool> nvtx_is_on = false;

namespace {

constexpr size_t kMostMarkedNames = 1024;

struct ThreadRanges {
  std::vector<std::shared_ptr<std::atomic<bool>>> pushed;
  std::map<std::string, NvtxRange, std::less<>> marked;
};

// Null once the thread's destructors have run, as later ones may still make scopes.
ThreadRanges* thread_ranges() {
  thread_local bool gone = false;
  thread_local struct Owner {
    ThreadRanges ranges;
    ~Owner() { gone = true; }
  } owner;
  return gone ? nullptr : &owner.ranges;
}

// NVTX pops only the innermost range, and only on its own thread, so others wait their turn.
void pop_ended(ThreadRanges& ranges) {
  for (; !ranges.pushed.empty() && *ranges.pushed.back(); ranges.pushed.pop_back())
    probe::nvtx::pop();
}

}  // namespace

void choose_annotations() {
  const std::string setting = environment("STEPSCOPE_NVTX");
  nvtx_is_on = probe::nvtx::built_in() &&
               (setting.empty() ? !environment("NVTX_INJECTION64_PATH").empty() : setting == "1");
}

NvtxRange NvtxRange::nested(std::string_view name) {
  ThreadRanges* ranges = thread_ranges();
  if (ranges == nullptr) return loose(name);
  pop_ended(*ranges);
  NvtxRange range;
  range.ended_ = ranges->pushed.emplace_back(std::make_shared<std::atomic<bool>>(false));
  probe::nvtx::push(std::string(name));
  return range;
}

NvtxRange NvtxRange::loose(std::string_view name, std::optional<int64_t> step) {
  NvtxRange range;
  range.id_ = probe::nvtx::start(std::string(name), step);
  return range;
}

void NvtxRange::end() {
  if (id_) probe::nvtx::end(*id_);
  if (ended_) {
    *ended_ = true;
    if (ThreadRanges* ranges = thread_ranges()) pop_ended(*ranges);
  }
  *this = {};
}

void annotate_mark(std::string_view name, std::optional<int64_t> next_step) {
  ThreadRanges* ranges = thread_ranges();
  if (ranges == nullptr ||
      (ranges->marked.size() >= kMostMarkedNames && !ranges->marked.contains(name))) {
    return;
  }
  NvtxRange& range = ranges->marked[std::string(name)];
  range.end();
  range = NvtxRange::loose(name, next_step);
}

}  // namespace stepscope::record
