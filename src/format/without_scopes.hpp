#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stepscope::format {

// A whole chunk, less its scopes, spans and what was measured of them. Nothing if it has none.
std::optional<std::string> without_scopes(std::string_view chunk);

}  // namespace stepscope::format
