// What the two edges of a registered scope fall back on.
#pragma once

#include <stepscope/stepscope.h>

namespace stepscope::record {

stepscope_token begin_site_slowly(uint32_t site) noexcept;
void end_scope_slowly(stepscope_token scope) noexcept;

}  // namespace stepscope::record
