// From what a walk of the heap found to the few holders that are worth storing.
#pragma once

#include "format/census.hpp"

namespace stepscope::watch {

struct Named {
  format::Holder holder;
  std::string parent;  // empty for a variable
  bool is_container = false;
};

// By name. Each has the sizes of its parts too.
using Inventory = std::map<std::string, Named>;

std::vector<format::Holder> largest_holders(const Inventory& now);
std::vector<format::Holder> growing_holders(const Inventory& before, const Inventory& now);

}  // namespace stepscope::watch
