// The work that automatic recording finds. Its names are not its units, which are the program's to
// use with work().
#pragma once

#include "format/records.hpp"

namespace stepscope::format {

inline constexpr Series kFoundSamples{"batch_samples", "samples", SeriesKind::work};
inline constexpr Series kFoundTokens{"batch_tokens", "tokens", SeriesKind::work};
inline constexpr Series kFoundFlops{"model_flops", "flop", SeriesKind::work};

// The unit of the work with that name.
constexpr std::string_view unit_of_work(std::string_view name) {
  for (const Series& found : {kFoundSamples, kFoundTokens}) {
    if (name == found.name) return found.unit;
  }
  return name;
}

constexpr bool is_found_work(std::string_view name) {
  return name == kFoundFlops.name || unit_of_work(name) != name;
}

}  // namespace stepscope::format
