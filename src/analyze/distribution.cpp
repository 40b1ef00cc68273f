#include "analyze/distribution.hpp"

#include <utility>

namespace stepscope::analyze {
namespace {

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

void Distribution::add_rare(int64_t value) {
  if (buckets_.empty() && exact_.size() < kExact) {
    exact_.push_back(value);
    return;
  }
  give_up_exactness();
  add_to_bucket(bucket_of(value), 1);
}

void Distribution::add_to_bucket(size_t bucket, uint64_t count) {
  if (buckets_.empty()) first_bucket_ = bucket;
  if (bucket < first_bucket_) {
    buckets_.insert(buckets_.begin(), first_bucket_ - bucket, 0);
    first_bucket_ = bucket;
  }
  if (bucket - first_bucket_ >= buckets_.size()) buckets_.resize(bucket - first_bucket_ + 1);
  buckets_[bucket - first_bucket_] += count;
}

void Distribution::give_up_exactness() {
  for (const int64_t value : std::exchange(exact_, {})) add_to_bucket(bucket_of(value), 1);
}

void Distribution::merge(const Distribution& other) {
  count_ += other.count_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  for (const int64_t value : other.exact_) add_rare(value);
  if (!other.buckets_.empty()) give_up_exactness();
  for (size_t slot = 0; slot < other.buckets_.size(); ++slot) {
    add_to_bucket(other.first_bucket_ + slot, other.buckets_[slot]);
  }
}

Percentiles Distribution::percentiles() const {
  if (buckets_.empty()) {
    std::vector<int64_t> values = exact_;
    return values.empty() ? Percentiles{} : exact_percentiles(values);
  }
  const auto estimate = [&](uint64_t percent) {
    size_t slot = 0;
    for (uint64_t seen = buckets_[0]; seen <= nearest_rank(count_, percent);) {
      seen += buckets_[++slot];
    }
    const uint64_t middle = (2 * (first_bucket_ + slot) + 1) << (kDroppedBits - 1);
    return std::clamp(static_cast<int64_t>(std::bit_cast<double>(middle)), min_, max_);
  };
  return {.min = min_, .p50 = estimate(50), .p95 = estimate(95), .p99 = estimate(99), .max = max_};
}

}  // namespace stepscope::analyze
