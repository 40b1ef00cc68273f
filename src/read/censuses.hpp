#pragma once

#include "format/census.hpp"
#include "read/process.hpp"

namespace stepscope::read {

// In order of time, with their lines spelled as frames are.
std::vector<format::Census> censuses_of(const Process& process,
                                        std::string_view prefix = format::kCensusPrefix);

}  // namespace stepscope::read
