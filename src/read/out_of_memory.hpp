// The event that an allocator's failure leaves.
#pragma once

#include "read/rows.hpp"

namespace stepscope::read {

inline constexpr std::string_view kOutOfMemory = "out_of_memory";

// Its args with "open_scopes" added, outermost first. A backward pass fails on a thread of its
// own, so the scopes of the thread that made the step come first.
std::string args_with_open_scopes(const RankView& view, const EventRow& event);

}  // namespace stepscope::read
