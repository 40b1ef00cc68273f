#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "format/bytes.hpp"

namespace stepscope::format {

// Distinct byte strings, numbered in order of arrival. Allocates only when it grows, because the
// writer refills one for every chunk.
class RowSet {
 public:
  uint32_t add(std::string_view row) {
    if (ends_.size() * 2 >= slots_.size()) grow();
    uint32_t& slot = find(row);
    if (slot == 0) {
      bytes_.raw(row);
      ends_.push_back(static_cast<uint32_t>(bytes_.size()));
      slot = size();
    }
    return slot - 1;
  }

  std::optional<uint32_t> index_of(std::string_view row) {
    const uint32_t slot = slots_.empty() ? 0 : find(row);
    return slot == 0 ? std::nullopt : std::optional(slot - 1);
  }

  [[nodiscard]] std::string_view operator[](uint32_t index) const {
    const uint32_t start = index == 0 ? 0 : ends_[index - 1];
    return bytes_.view().substr(start, ends_[index] - start);
  }
  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(ends_.size()); }
  [[nodiscard]] std::string_view concatenated() const { return bytes_.view(); }

  void clear() {
    bytes_.clear();
    ends_.clear();
    slots_.clear();
  }

 private:
  uint32_t& find(std::string_view row) {
    const size_t mask = slots_.size() - 1;
    size_t at = std::hash<std::string_view>{}(row)&mask;
    while (slots_[at] != 0 && (*this)[slots_[at] - 1] != row) at = (at + 1) & mask;
    return slots_[at];
  }

  void grow() {
    slots_.assign(slots_.empty() ? 64 : slots_.size() * 2, 0);
    for (uint32_t index = 0; index < size(); ++index) find((*this)[index]) = index + 1;
  }

  ByteWriter bytes_;
  std::vector<uint32_t> ends_;
  std::vector<uint32_t> slots_;  // index + 1, or 0 where free
};

}  // namespace stepscope::format
