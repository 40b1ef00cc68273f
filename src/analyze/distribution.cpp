#include "analyze/distribution.hpp"

#include <algorithm>
#include <bit>

namespace stepscope::analyze {
namespace {

// A double's exponent and its top 7 bits: 128 buckets for each doubling.
constexpr unsigned kDroppedBits = 45;

size_t bucket_of(int64_t value) {
  return std::bit_cast<uint64_t>(static_cast<double>(std::max<int64_t>(value, 1))) >> kDroppedBits;
}

uint64_t nearest_rank(uint64_t count, uint64_t percent) { return (count * percent + 99) / 100 - 1; }

}  // namespace

Percentiles exact_percentiles(std::span<int64_t> values) {
  const auto [min, max] = std::ranges::minmax(values);
  auto from = values.begin();
  const auto select = [&](uint64_t percent) {
    const auto nth = values.begin() + static_cast<ptrdiff_t>(nearest_rank(values.size(), percent));
    std::nth_element(from, nth, values.end());
    from = nth;
    return *nth;
  };
  return {.min = min, .p50 = select(50), .p95 = select(95), .p99 = select(99), .max = max};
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
  Distribution all = *this;
  if (counted_ == 0) return recent_.empty() ? Percentiles{} : exact_percentiles(all.recent_);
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
