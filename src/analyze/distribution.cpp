#include "analyze/distribution.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace stepscope::analyze {
namespace {

// A double's exponent and its top 7 bits: 128 buckets for each doubling.
constexpr unsigned kDroppedBits = 45;

size_t bucket_of(int64_t value) {
  return std::bit_cast<uint64_t>(static_cast<double>(std::max<int64_t>(value, 1))) >> kDroppedBits;
}

uint64_t nearest_rank(uint64_t count, uint64_t percent) { return (count * percent + 99) / 100 - 1; }

}  // namespace

Percentiles exact_percentiles(std::span<const int64_t> values) {
  // Buckets tell roughly where each percentile is, and only the values there need sorting.
  constexpr std::array<uint64_t, 3> kPercents{50, 95, 99};
  const auto [min, max] = std::ranges::minmax(values);
  const size_t first = bucket_of(min);
  std::vector<uint64_t> below(bucket_of(max) - first + 2);
  for (const int64_t value : values) ++below[bucket_of(value) - first + 1];
  std::partial_sum(below.begin(), below.end(), below.begin());

  std::array<size_t, kPercents.size()> slots{};
  std::array<std::vector<int64_t>, kPercents.size()> near;
  for (size_t i = 0; i < kPercents.size(); ++i) {
    const auto above = std::ranges::upper_bound(below, nearest_rank(values.size(), kPercents[i]));
    slots[i] = static_cast<size_t>(above - below.begin()) - 1;
  }
  for (const int64_t value : values) {
    const size_t slot = bucket_of(value) - first;
    for (size_t i = 0; i < kPercents.size(); ++i) {
      if (slot == slots[i]) near[i].push_back(value);
    }
  }
  const auto select = [&](size_t i) {
    const uint64_t rank = nearest_rank(values.size(), kPercents[i]) - below[slots[i]];
    const auto nth = near[i].begin() + static_cast<ptrdiff_t>(rank);
    std::ranges::nth_element(near[i], nth);
    return *nth;
  };
  return {.min = min, .p50 = select(0), .p95 = select(1), .p99 = select(2), .max = max};
}

void Distribution::widen_to(int64_t min, int64_t max) {
  min_ = std::min(min_, min);
  max_ = std::max(max_, max);
  if (!buckets_.empty()) buckets_.insert(buckets_.begin(), first_bucket_ - bucket_of(min_), 0);
  first_bucket_ = bucket_of(min_);
  buckets_.resize(bucket_of(max_) - first_bucket_ + 1);
}

void Distribution::count_recent() {
  if (recent_.empty()) return;
  int64_t min = INT64_MAX;
  int64_t max = 0;
  for (int64_t& value : recent_) {
    min = std::min(min, value);
    max = std::max(max, value);
    value = static_cast<int64_t>(bucket_of(value));
  }
  widen_to(min, max);
  uint64_t* const buckets = buckets_.data();
  const size_t first = first_bucket_;
  for (const int64_t bucket : recent_) ++buckets[static_cast<size_t>(bucket) - first];
  counted_ += recent_.size();
  recent_.clear();
}

void Distribution::merge(const Distribution& other) {
  for (const int64_t value : other.recent_) add(value);
  if (other.counted_ == 0) return;
  widen_to(other.min_, other.max_);
  for (size_t slot = 0; slot < other.buckets_.size(); ++slot) {
    buckets_[other.first_bucket_ - first_bucket_ + slot] += other.buckets_[slot];
  }
  counted_ += other.counted_;
}

Percentiles Distribution::percentiles() const {
  if (counted_ == 0) return recent_.empty() ? Percentiles{} : exact_percentiles(recent_);
  Distribution all = *this;
  all.count_recent();
  return all.estimate();
}

Percentiles Distribution::estimate() const {
  const auto at = [&](uint64_t percent) {
    size_t slot = 0;
    for (uint64_t seen = buckets_[0]; seen <= nearest_rank(counted_, percent);) {
      seen += buckets_[++slot];
    }
    const uint64_t middle = (2 * (first_bucket_ + slot) + 1) << (kDroppedBits - 1);
    return std::clamp(static_cast<int64_t>(std::bit_cast<double>(middle)), min_, max_);
  };
  return {.min = min_, .p50 = at(50), .p95 = at(95), .p99 = at(99), .max = max_};
}

}  // namespace stepscope::analyze
