// Under `stepscope ab`: holds the program at the end of a step until its next block is due.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "os/descriptor.hpp"
#include "record/host.h"

namespace stepscope::record {

inline constexpr const char* kTurnsVariable = "STEPSCOPE_AB";  // the path of a socket

class Turns {
 public:
  // Null unless that variable was set when the library was loaded.
  static Turns* get();

  void after_step(std::string_view name);
  void tally(std::string_view what, double amount);

  stepscope_turn_hook hook = nullptr;

 private:
  bool connect();
  [[nodiscard]] std::optional<int64_t> drain() const;
  void hold(int64_t now);
  [[nodiscard]] std::string report(int64_t now);
  std::string next_order();

  std::mutex mutex_;
  os::Descriptor socket_;
  int64_t pid_ = 0;
  bool is_free_ = false;

  std::string name_;  // of the steps that count
  int standing_ = -1;
  int64_t count_ = 0;
  int64_t settled_at_ = 0;  // these two are counts
  int64_t until_ = 0;

  int64_t resumed_ = 0;
  int64_t settled_ = 0;
  int64_t last_edge_ = 0;
  int64_t longest_ = 0;
  std::mutex tallies_mutex_;
  std::map<std::string, double, std::less<>> tallies_;
};

}  // namespace stepscope::record
