#include "compare/interval.hpp"

#include <cmath>
#include <numeric>
#include <vector>

namespace stepscope::compare {
namespace {

constexpr size_t kFewestBatches = 4;

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double variance(std::span<const double> values) {
  const double middle = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - middle) * (value - middle);
  return values.size() > 1 ? squares / static_cast<double>(values.size() - 1) : 0;
}

std::vector<double> means_of(std::span<const Ratio> runs) {
  std::vector<double> means;
  for (const Ratio& run : runs) {
    const double count = total(run.counts);
    means.push_back(count > 0 ? total(run.amounts) / count : 0);
  }
  return means;
}

// What each batch adds to the error of the side's mean. They sum to nothing.
Batches errors_of(std::span<const Ratio> runs) {
  Batches errors{};
  for (const Ratio& run : runs) {
    const double count = total(run.counts);
    if (count <= 0) continue;
    const double own_mean = total(run.amounts) / count;
    for (size_t batch = 0; batch < kBatches; ++batch) {
      errors.at(batch) += (run.amounts.at(batch) - own_mean * run.counts.at(batch)) / count /
                          static_cast<double>(runs.size());
    }
  }
  return errors;
}

size_t filled_batches(std::span<const Ratio> runs) {
  size_t most = 0;
  for (const Ratio& run : runs) {
    most = std::max(most, kBatches - static_cast<size_t>(std::ranges::count(run.counts, 0.0)));
  }
  return most;
}

// Batch is set against batch, so what both sides do at the same steps, such as saving a checkpoint,
// is not taken for noise.
std::optional<double> margin_within_runs(std::span<const Ratio> a, std::span<const Ratio> b) {
  const size_t filled = std::min(filled_batches(a), filled_batches(b));
  if (filled < kFewestBatches) return std::nullopt;
  const Batches of_a = errors_of(a);
  const Batches of_b = errors_of(b);
  double squares = 0;
  double products = 0;
  double previous = 0;
  for (size_t batch = 0; batch < kBatches; ++batch) {
    const double error = of_b.at(batch) - of_a.at(batch);
    if (error == 0) continue;
    squares += error * error;
    products += error * previous;
    previous = error;
  }
  if (squares == 0) return 0;
  // Batches that still resemble their neighbours count as fewer. So few understate the likeness.
  const auto count = static_cast<double>(filled);
  const double seen = products / squares;
  const double likeness = std::clamp(seen + (1 + 3 * seen) / count, 0.0, 0.8);
  const double independent = std::max(count * (1 - likeness) / (1 + likeness), 3.0);
  return t_quantile(independent - 1) * std::sqrt(squares / (count - 1) / independent) * count;
}

}  // namespace

double t_quantile(double freedom) {
  constexpr std::array kFirst{12.706, 4.303, 3.182, 2.776};
  if (freedom < 4) {
    const double place = std::max(freedom, 1.0) - 1;
    const auto below = static_cast<size_t>(place);
    return std::lerp(kFirst.at(below), kFirst.at(below + 1), place - static_cast<double>(below));
  }
  return 1.95996 + (2.3724 + (2.8225 + 3.02 / freedom) / freedom) / freedom;
}

Change change_between(std::span<const double> a, std::span<const double> b) {
  Change change{mean(a), mean(b)};
  const auto count_a = static_cast<double>(a.size());
  const auto count_b = static_cast<double>(b.size());
  if (a.size() == 1 && b.size() == 1) return change;
  // Both sides are taken to scatter alike, as a few runs cannot show that they do not.
  const double freedom = count_a + count_b - 2;
  const double pooled = ((count_a - 1) * variance(a) + (count_b - 1) * variance(b)) / freedom;
  change.margin = t_quantile(freedom) * std::sqrt(pooled / count_a + pooled / count_b);
  return change;
}

Change change_between(std::span<const Ratio> a, std::span<const Ratio> b) {
  Change change = change_between(means_of(a), means_of(b));
  if (const auto within = margin_within_runs(a, b)) {
    change.margin = std::max(change.margin.value_or(0), *within);
  }
  return change;
}

}  // namespace stepscope::compare
