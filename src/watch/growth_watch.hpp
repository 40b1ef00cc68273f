// Decides when a census is due: never, unless memory keeps growing.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "trend/growth.hpp"

namespace stepscope::watch {

// One level of memory, step by step. It looks back over stretches of several lengths, so that it
// sees a slow leak, and a fast one late in a long run.
class GrowthWatch {
 public:
  // `part` scales the least growth that counts.
  explicit GrowthWatch(double part) : part_(part) {}

  void add(double level);

  // Whether it has grown enough for a first census, or for another.
  [[nodiscard]] bool is_due() const { return due_; }
  void note_census();

  // Levels may be stale, and a sawtooth that is read now and then can look like a ramp. So the
  // next few must be fresh.
  [[nodiscard]] bool is_in_doubt() const { return doubts_ > 0; }

 private:
  static constexpr double kNone = std::numeric_limits<double>::infinity();

  struct Scale {
    trend::Floor floor;
    double lowest = kNone;  // of the stretch that is open
    int parts = 0;
    double earlier = -kNone;  // the highest floor that it has forgotten
  };

  void add_to(size_t index, double level);
  void look_at(const Scale& scale);

  double part_;
  std::array<Scale, 12> scales_;
  int64_t steps_ = 0;
  bool due_ = false;
  int doubts_ = 0;       // so many more levels
  double to_reach_ = 0;  // must be this high
  double latest_ = 0;    // floor
  double began_ = 0;     // where the growth did
  double next_ = kNone;
  int64_t counted_at_ = 0;
};

}  // namespace stepscope::watch
