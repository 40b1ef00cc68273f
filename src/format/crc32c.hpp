#pragma once

#include <cstdint>
#include <string_view>

namespace stepscope::format {

uint32_t crc32c(std::string_view data);

// What crc32c() uses on a CPU without the instruction.
uint32_t crc32c_portable(std::string_view data);

}  // namespace stepscope::format
