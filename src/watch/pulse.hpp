#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace stepscope::watch {

// How a thread that makes steps tells the watchdog where it is. A turn lasts from one step's
// beginning to the next's.
class Pulse {
 public:
  // Returns whether the turn that it ends was late.
  bool beat(uintptr_t name, int64_t now) {
    const int64_t start = turn_start.load(std::memory_order_relaxed);
    const int64_t expected = usual.load(std::memory_order_relaxed);
    const bool late = start != 0 && now > start + expected + margin_of(expected);
    if (start != 0) learn(current_->usual, now - start);
    if (current_->name != name) current_ = &find(name);
    usual.store(current_->usual, std::memory_order_relaxed);
    turn_start.store(now, std::memory_order_release);
    return late;
  }

  // A turn is late this long after its usual time. A long one varies by more.
  static constexpr int64_t kMargin = 8'000'000;
  static int64_t margin_of(int64_t usual) { return std::max(kMargin, usual / 32); }

  std::atomic<uintptr_t> thread = 0;  // 0 while it is free
  std::atomic<uint64_t> track = 0;
  std::atomic<int64_t> turn_start = 0;
  std::atomic<int64_t> usual = 0;

  void reset() {
    turn_start = usual = 0;
    names_ = {};
  }

 private:
  struct Name {
    uintptr_t name = 0;
    int64_t usual = 0;
  };

  // It settles a little below the median, and soon forgets a slow first step.
  static void learn(int64_t& estimate, int64_t turn) {
    if (estimate == 0 || turn < estimate / 2) {
      estimate = estimate == 0 ? turn : estimate / 2;
    } else {
      estimate += turn > estimate ? estimate / 64 + 1 : -estimate / 32;
    }
  }

  Name& find(uintptr_t name) {
    for (Name& known : names_) {
      if (known.name == name) return known;
    }
    return names_[replaced_++ % names_.size()] = {name, 0};
  }

  std::array<Name, 4> names_{};
  Name* current_ = names_.data();
  size_t replaced_ = 0;
};

}  // namespace stepscope::watch
