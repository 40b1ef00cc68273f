// Ranges in the NVTX domain "stepscope".
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stepscope::probe::nvtx {

bool built_in();

void push(const std::string& name);
void pop();
uint64_t start(const std::string& name, std::optional<int64_t> payload);
void end(uint64_t range);

}  // namespace stepscope::probe::nvtx
