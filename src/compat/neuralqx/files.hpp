// What the neuraLQX layer's files hold. Its tree runs across steps and threads, unlike our own.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/output.hpp"
#include "read/process.hpp"

namespace stepscope::neuralqx {

// A capture, from the moment at which a profiler began to use it.
struct Piece {
  const read::Process* process;
  int64_t since;
  int64_t profiler;  // 0 for the process's own, which has every scope that no other has marked
};
using Pieces = std::span<const Piece>;

// The arg in which a profiler that the program made gives its number.
inline constexpr std::string_view kProfilerArg = "neuralqx.profiler";

bool belongs_to(const Piece& piece, const format::Site& site);

// The times and args of the events with that name.
std::vector<std::pair<int64_t, std::string>> find_events(const read::Process& process,
                                                         std::string_view name);

struct Node {
  uint32_t parent = 0;
  uint32_t depth = 0;
  std::string name;
  std::string cat;
  int64_t first_start = format::kHighest;
  int64_t calls = 0;  // that have ended; so for the rest
  int64_t inclusive_ns = 0;
  int64_t exclusive_ns = 0;
  int64_t min_ns = 0;
  int64_t max_ns = 0;
  double flops = 0;
  double bytes = 0;
};

struct Tree {
  std::vector<Node> nodes;  // the root, then each after its parent
  int64_t calls = 0;
  int64_t calls_left_out = 0;  // of those, for the tree's depth or size
};
Tree build_tree(Pieces pieces);

struct TraceOptions {
  int64_t rank = 0;
  int64_t local_rank = 0;
  int64_t skipped = 0;  // how many of the first calls to leave out
  int64_t lead_ns = 0;  // how long before its first piece the trace begins
};

// Trace events, each after a comma.
void write_events(Pieces pieces, const TraceOptions& options, const base::Destination& to);

// Rows of CSV, one for each sample of the process.
void write_samples(Pieces pieces, const base::Destination& to);

}  // namespace stepscope::neuralqx
