#pragma once

#include "view/lane_reader.hpp"
#include "view/sheet.hpp"

namespace stepscope::view {

// What the sheet's rank did during `rows`, as JSON. `part` narrows that, in nanoseconds from their
// start. It stops early rather than read more than a moment allows, and says where.
std::string draw_timeline(const Sheet& sheet, Rows rows, format::Range part, size_t pixels,
                          std::string wanted, Traces& traces);

}  // namespace stepscope::view
