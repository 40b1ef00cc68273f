// What the findings that blame the machine share.
#pragma once

#include "diagnose/ledger.hpp"

namespace stepscope::diagnose {

// A step has lost at least this much of itself, or it is not listed.
inline constexpr double kNoticeable = 0.1;

// Null if `lost`, which has a value for each step, comes to too little.
Finding* report_machine(Ledger& ledger, const Times& lost, std::string_view kind,
                        const std::string& cause, const std::string& what);

// A thread that its cgroup holds back counts as waiting for a core. This moves such time out of
// `waited`, into a finding of its own.
void find_cpu_throttling(Ledger& ledger, Times& waited);

}  // namespace stepscope::diagnose
