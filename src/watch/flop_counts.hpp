#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace stepscope::watch {

// The FLOPs of one kind of pass. Counting slows a pass, so only a few sizes of input are counted,
// and the others are interpolated.
class FlopCounts {
 public:
  struct Size {
    double rows = 1;
    double length = 1;  // the elements in a row
    bool operator==(const Size&) const = default;
  };

  // Call before each pass. A new size must come `patience` times in a row before it is counted.
  bool is_due(Size size, int patience);
  void add(Size size, double flops);
  // Null while a count may be due soon. Else none is until this number doubles, or the size
  // changes.
  uint64_t* settled_passes() {
    return counts_.empty() || is_stale_ || times_new_ > 0 ? nullptr : &passes_;
  }
  void doubt() { is_stale_ = true; }
  [[nodiscard]] std::optional<double> estimate(Size size) const;

 private:
  struct Count {
    Size size;
    double of_a_row = 0;
  };

  std::vector<Count> counts_;
  uint64_t passes_ = 0;
  bool is_stale_ = false;
  Size new_size_;
  int times_new_ = 0;
};

}  // namespace stepscope::watch
