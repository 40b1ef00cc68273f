#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stepscope::record {

// Many scripts clear their output folder as they start, and with it the capture. So the chunks of
// the start-up are kept in memory too, to be written again. A capture that is deleted later is one
// that somebody wants gone.
class StartUpCopy {
 public:
  [[nodiscard]] bool is_kept() const { return kept_; }
  [[nodiscard]] std::string_view chunks() const { return chunks_; }

  void add(std::string_view chunk, size_t steps) {
    constexpr size_t kMostSteps = 10;
    constexpr size_t kMostBytes = 1 << 20;
    if (!kept_) return;
    steps_ += steps;
    kept_ = steps_ < kMostSteps && chunks_.size() + chunk.size() <= kMostBytes;
    if (kept_) {
      chunks_ += chunk;
    } else {
      std::string().swap(chunks_);
    }
  }

  // Call while the capture is gone. The script may be amid its rmtree, or about to make the folder
  // itself, and either would fail if we came first. Its next step shows that it is done.
  bool is_time_to_restore(uint64_t steps_begun, int64_t now) {
    constexpr int64_t kPatience = 60'000'000'000;
    if (!missed_) missed_ = {steps_begun, now};
    return steps_begun != missed_->steps_begun || now - missed_->time >= kPatience;
  }
  void note_restored() { missed_.reset(); }

 private:
  struct Moment {
    uint64_t steps_begun;
    int64_t time;
  };

  std::string chunks_;
  size_t steps_ = 0;
  bool kept_ = true;
  std::optional<Moment> missed_;
};

}  // namespace stepscope::record
