#include "steptable/column_index.hpp"

namespace stepscope::steptable {
namespace {

constexpr size_t kMostCells = size_t{48} << 20;
constexpr size_t kFewestColumns = 32;
constexpr size_t kMostColumns = 1024;
constexpr size_t kRoomForCategories = 16;

}  // namespace

ColumnIndex::ColumnIndex(std::deque<Column>& columns, size_t rows)
    : columns_(columns), room_(std::clamp(kMostCells / rows, kFewestColumns, kMostColumns)) {}

size_t ColumnIndex::find(size_t parent, std::string_view name, Role role) {
  const Role outer = columns_[parent].role;
  // A collection is no part of what it interrupts, and neither is our own work.
  const bool is_ours = role == Role::idle && format::is_own_scope(name);
  if (outer > Role::scope && !is_ours && (role != Role::gc || outer != Role::data)) return parent;
  if (role == Role::gc || is_ours) parent = Loop::kUntracked;
  const std::tuple key(parent, name, role);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;

  if (columns_.size() >= room_ + (role != Role::scope ? kRoomForCategories : 0)) return parent;
  const std::string above = parent == Loop::kUntracked ? "" : columns_[parent].path + "/";
  columns_.push_back({.path = above + std::string(name), .role = role, .parent = parent});
  return known_[key] = columns_.size() - 1;
}

}  // namespace stepscope::steptable
