#include "view/lane.hpp"

#include <algorithm>

namespace stepscope::view {

bool Lens::finds(std::string_view name) const {
  const auto lower = [](char letter) {
    return static_cast<char>(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
  };
  return !wanted.empty() && !std::ranges::search(name, wanted, {}, lower).empty();
}

void Lane::add(const Lens& lens, size_t row, const Slice& slice) {
  if (row >= kMostRows) {
    too_deep = true;
    return;
  }
  if (row >= rows.size()) rows.resize(row + 1);
  std::vector<Slice>& slices = rows[row];
  const int64_t length = slice.end - slice.start;
  // What is found stays apart, so the one before the last may be the one to join.
  for (size_t back = 1; back <= std::min<size_t>(slices.size(), 2); ++back) {
    Slice& near = slices[slices.size() - back];
    if (near.found != slice.found || near.kind != slice.kind) continue;
    if (slice.start < near.start || slice.end - near.start > 2 * lens.pixel) break;
    if (length > near.longest) {
      const Slice before = near;
      near = slice;
      near.start = before.start;
      near.count = before.count;
      near.longest = length;
    }
    near.end = std::max(near.end, slice.end);
    ++near.count;
    return;
  }
  slices.emplace_back(slice).longest = length;
}

void Lane::finish(const Lens& lens) {
  if (!std::ranges::is_sorted(loose_, {}, &Slice::start))
    std::ranges::stable_sort(loose_, {}, &Slice::start);
  const size_t first_row = rows.size();
  std::vector<int64_t> busy_until;
  for (const Slice& slice : loose_) {
    auto row = std::ranges::find_if(busy_until, [&](int64_t end) { return end <= slice.start; });
    if (row == busy_until.end() && busy_until.size() < kMostRows) row = busy_until.insert(row, 0);
    if (row != busy_until.end()) *row = slice.end;
    add(lens, first_row + static_cast<size_t>(row - busy_until.begin()), slice);
  }
  loose_ = {};
}

}  // namespace stepscope::view
