#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace stepscope::read {

struct ImportedVor {
  std::vector<char> capture;
  size_t skipped = 0;  // bytes of damaged flame frames
  size_t cut_off = 0;  // bytes after the last whole frame
};

// The .vor file at `path`, whose bytes these are, as a capture. Throws ReadError.
ImportedVor import_vor(std::string_view bytes, const std::filesystem::path& path);

}  // namespace stepscope::read
