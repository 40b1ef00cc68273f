// The exported functions that a census needs.
#include "record/boundary.hpp"
#include "record/host.h"
#include "record/recorder.hpp"

namespace {

using namespace stepscope;
using namespace stepscope::record;

constinit std::atomic<uint32_t> pause_edges = 0;
constinit thread_local int64_t pause_began = 0;

}  // namespace

const int64_t* stepscope_host_last_resident() noexcept {
  return reinterpret_cast<const int64_t*>(&Recorder::get().steps.last_resident);
}

stepscope_held stepscope_host_held_memory(int with_unshared) noexcept {
  const probe::HeldMemory memory =
      guarded([&] { return probe::read_held_memory(with_unshared != 0); });
  return {memory.resident.value_or(-1), memory.own.value_or(-1), memory.heap_free.value_or(-1),
          memory.mapped.value_or(-1), memory.unshared.value_or(-1)};
}

stepscope_token stepscope_host_pause_begin(stepscope_text name) noexcept {
  ++pause_edges;
  pause_began = os::monotonic_ns();
  const stepscope_scope_info info{.name = name, .cat = stepscope_str("idle")};
  return stepscope_scope_begin(&info);
}

void stepscope_host_pause_end(stepscope_token pause, int spoils_step) noexcept {
  stepscope_scope_end(pause);
  if (spoils_step != 0) {
    stepscope_host_value({format::kOwnPause.data(), format::kOwnPause.size()}, stepscope_str("ns"),
                         static_cast<int>(format::SeriesKind::change),
                         static_cast<double>(os::monotonic_ns() - pause_began));
  }
  ++pause_edges;
}

const uint32_t* stepscope_host_pauses() noexcept {
  return reinterpret_cast<const uint32_t*>(&pause_edges);
}
