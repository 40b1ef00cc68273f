// What the writer and the reader of the Edges record must agree on.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stepscope::format::edge {

inline constexpr uint32_t kEnd = 0;
inline constexpr uint32_t kDetach = 1;
inline constexpr uint32_t kChangeTrack = 2;
inline constexpr uint32_t kBegin = 3;

inline constexpr unsigned kOperationOrder = 2;
inline constexpr unsigned kTimeOrder = 12;

inline constexpr uint32_t kChangeTrackSymbol = 0;
inline constexpr uint32_t kDetachSymbol = 1;
constexpr uint32_t begin_symbol(uint32_t site) { return 2 + 2 * site; }
constexpr uint32_t end_symbol(uint32_t site) { return 3 + 2 * site; }
constexpr size_t symbol_count(size_t sites) { return 2 + 2 * sites; }

inline constexpr uint64_t kIdStride = 2;

struct Symbol {
  uint32_t next = kEnd;
  uint32_t order = kTimeOrder;
};

}  // namespace stepscope::format::edge
