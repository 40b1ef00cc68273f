// One lane of a timeline. Slices too narrow to see are joined as they arrive.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stepscope::view {

// A window of time, and what is looked for in it.
struct Lens {
  int64_t from = 0;
  int64_t until = 0;
  int64_t pixel = 1;
  std::string wanted;  // in lower case

  [[nodiscard]] bool shows(int64_t start, int64_t end) const {
    return (start < until && end > from) || start == from;
  }
  [[nodiscard]] bool finds(std::string_view name) const;
};

struct Slice {
  enum class Kind : uint8_t { closed, never_closed, instant };

  int64_t start = 0;
  int64_t end = 0;
  std::string_view name;
  std::string_view cat;
  std::string_view args;
  Kind kind = Kind::closed;
  bool found = false;
  std::optional<int64_t> number;  // a step's
  std::optional<int64_t> memory_peak;
  size_t count = 1;  // if more, the rest describes the longest of them
  int64_t longest = 0;
};

class Lane {
 public:
  static constexpr size_t kMostRows = 64;

  // In order of time within each row.
  void add(const Lens& lens, size_t row, const Slice& slice);

  // In any order. They get rows when the lane is finished.
  void add_loose(const Slice& slice) { loose_.push_back(slice); }
  void finish(const Lens& lens);

  std::vector<std::vector<Slice>> rows;
  bool too_deep = false;

 private:
  std::vector<Slice> loose_;
};

}  // namespace stepscope::view
