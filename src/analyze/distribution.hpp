#pragma once

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

namespace stepscope::analyze {

struct Percentiles {
  int64_t min = 0;
  int64_t p50 = 0;
  int64_t p95 = 0;
  int64_t p99 = 0;
  int64_t max = 0;
};

// By nearest rank, so each is a value that occurred. `values` are not empty.
Percentiles exact_percentiles(std::span<const int64_t> values);

// Durations in bounded memory. Percentiles are exact up to kExact values, and then within 0.4%.
class Distribution {
 public:
  static constexpr size_t kExact = 1024;

  void add(int64_t value) {
    if (recent_.size() == kExact) [[unlikely]] {
      count_recent();
    }
    recent_.push_back(value);
  }

  void merge(const Distribution& other);

  [[nodiscard]] uint64_t count() const { return counted_ + recent_.size(); }
  [[nodiscard]] Percentiles percentiles() const;

  auto members() {
    auto& [recent, counted, min, max, first_bucket, buckets] = *this;
    return std::tie(recent, counted, min, max, first_bucket, buckets);
  }

 private:
  // Moves the recent values into buckets. In a batch, that does not hold up the decoder.
  [[gnu::noinline]] void count_recent();
  void widen_to(int64_t min, int64_t max);
  [[nodiscard]] Percentiles estimate() const;

  std::vector<int64_t> recent_;
  uint64_t counted_ = 0;
  int64_t min_ = INT64_MAX;
  int64_t max_ = 0;
  size_t first_bucket_ = 0;
  std::vector<uint64_t> buckets_;
};

}  // namespace stepscope::analyze
