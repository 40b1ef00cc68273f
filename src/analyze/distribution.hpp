#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace stepscope::analyze {

struct Percentiles {
  int64_t min = 0;
  int64_t p50 = 0;
  int64_t p95 = 0;
  int64_t p99 = 0;
  int64_t max = 0;
};

// By nearest rank, so each is a value that occurred. Reorders `values`, which are not empty.
Percentiles exact_percentiles(std::span<int64_t> values);

// Durations in bounded memory. Percentiles are exact up to kExact values, and then within 0.4%.
class Distribution {
 public:
  static constexpr size_t kExact = 1024;

  void add(int64_t value) {
    ++count_;
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
    if (const size_t slot = bucket_of(value) - first_bucket_; slot < buckets_.size()) [[likely]] {
      ++buckets_[slot];
    } else {
      add_rare(value);
    }
  }

  void merge(const Distribution& other);

  [[nodiscard]] uint64_t count() const { return count_; }
  [[nodiscard]] Percentiles percentiles() const;

 private:
  // A double's exponent and its top 7 bits: 128 buckets for each doubling.
  static constexpr unsigned kDroppedBits = 45;
  static size_t bucket_of(int64_t value) {
    return std::bit_cast<uint64_t>(static_cast<double>(std::max<int64_t>(value, 1))) >>
           kDroppedBits;
  }

  void add_rare(int64_t value);
  void add_to_bucket(size_t bucket, uint64_t count);
  void give_up_exactness();

  uint64_t count_ = 0;
  int64_t min_ = INT64_MAX;
  int64_t max_ = 0;
  size_t first_bucket_ = 0;
  std::vector<uint64_t> buckets_;
  std::vector<int64_t> exact_;
};

}  // namespace stepscope::analyze
