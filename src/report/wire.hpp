// A digest as bytes, between two processes of one build. It is no stored format.
#pragma once

#include "report/digest.hpp"

namespace stepscope::report {

using Texts = std::set<std::string, std::less<>>;

std::string encode(Digest& digest);

// The result refers to `run`, which has the processes that were digested, and to names in `texts`.
Digest decode(std::string_view bytes, const read::Run& run, Texts& texts);

}  // namespace stepscope::report
