// A rank's scopes, values and events, each with its step.
#pragma once

#include "read/rank_view.hpp"

namespace stepscope::read {

struct Row {
  const Process* process = nullptr;
  const Step* step = nullptr;
  int64_t time = 0;
};

struct ScopeRow : Row {
  uint64_t id = 0;  // in its capture
  uint64_t parent_id = 0;
  uint64_t track = 0;
  std::string_view thread;
  format::Site site;
  int64_t depth = 0;
  int64_t duration = 0;  // so far, if it never closed
  int64_t child_ns = 0;
  bool closed = false;
  bool is_phase = false;  // outermost in its step, on the step's own track
  std::shared_ptr<const Measured> measured;
};

struct ValueRow : Row {
  format::Series series;
  double value = 0;
  uint32_t series_index = 0;  // in its chunk
};

struct EventRow : Row {
  uint64_t track = 0;
  std::string_view thread;
  std::string_view name;
  std::string_view args;
};

struct StackRow : Row {
  format::Stack stack;
};

// Each appends what the view wants of one of its parts: scopes where they end.
void read_rows(const RankView& view, size_t part, std::vector<ScopeRow>& rows);
void read_rows(const RankView& view, size_t part, std::vector<ValueRow>& rows);
void read_rows(const RankView& view, size_t part, std::vector<EventRow>& rows);
void read_rows(const RankView& view, size_t part, std::vector<StackRow>& rows);

}  // namespace stepscope::read
