// Trace event JSON, as torch.profiler and JAX write it.
#pragma once

#include <functional>
#include <optional>

#include "read/text_stream.hpp"

namespace stepscope::read {

// Its fields as they are written, and empty where absent. Strings keep their escapes.
struct TraceEvent {
  std::string_view phase, cat, name, pid, tid, ts, dur;
  struct {
    std::string_view name, correlation, external_id, device, stream, input_dims;
    std::string_view hlo_op, step_num, unix_ns;
  } args;
};

struct TraceVisitor {
  std::function<void(const TraceEvent& event)> event;
  std::function<void(std::string_view key, std::string_view value)> header;
};

struct TraceDamage {
  size_t skipped_events = 0;
  bool ends_early = false;
};

// Visits all that is whole.
TraceDamage read_trace_events(TextStream& stream, const TraceVisitor& visit);

// Exactly: a double would lose the nanoseconds of Unix time.
std::optional<int64_t> microseconds_to_ns(std::string_view text);

std::optional<int64_t> to_whole_number(std::string_view text);

}  // namespace stepscope::read
