// Spells the way from a variable to each large object, as the program would.
#pragma once

#include "python/memory/walk.hpp"
#include "watch/holders.hpp"

namespace stepscope::python {

// `prefixes` has, by node, what comes before the names of each root's variables.
watch::Inventory name_large_nodes(const Walk& walk,
                                  const std::unordered_map<uint32_t, std::string>& prefixes);

}  // namespace stepscope::python
