#include "steptable/statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "format/bytes.hpp"
#include "thresholds.hpp"

namespace stepscope::steptable {
namespace {

// Not at even distances, which could keep time with something periodic.
template <class Get>
std::vector<float> pick(size_t count, size_t most, Get get) {
  std::vector<float> picked(std::min(count, most));
  for (size_t index = 0; index < picked.size(); ++index) {
    if (count <= most) {  // divisions would take most of the time
      picked[index] = get(index);
      continue;
    }
    const size_t first = index * count / picked.size();
    const size_t width = (index + 1) * count / picked.size() - first;
    picked[index] = get(first + (index * 0x9e3779b97f4a7c15 >> 32) % width);
  }
  return picked;
}

// Moves them to the front, over the others. The standard's algorithms branch on each value, which
// on noisy times is a guess; this makes `nth` twice as fast as nth_element.
std::span<float> keep(std::span<float> values, auto belongs) {
  size_t count = 0;
  const auto put = [&](float value) {
    values[count] = value;
    count += static_cast<size_t>(belongs(value));
  };
  // Faster with the loads ahead of the stores.
  std::array<float, 8> some{};
  std::span rest = values;
  for (; rest.size() >= some.size(); rest = rest.subspan(some.size())) {
    for (size_t index = 0; index < some.size(); ++index) some[index] = rest[index];
    for (const float value : some) put(value);
  }
  for (const float value : rest) put(value);
  return values.first(count);
}

float pivot_of(std::span<const float> values) {
  const auto [low, high] = std::minmax(values[values.size() / 4], values[values.size() * 3 / 4]);
  return std::max(low, std::min(values[values.size() / 2], high));
}

float nth_of_few(std::span<const float> values, size_t place) {
  float found = -INFINITY;
  for (const float value : values) {
    uint32_t lower = 0;
    for (const float other : values) lower += static_cast<uint32_t>(other < value);
    found = std::max(found, lower <= place ? value : -INFINITY);
  }
  return found;
}

double nth(std::vector<float> all, double share) {
  constexpr size_t kFew = 12;
  if (all.empty()) return 0;
  auto place = static_cast<size_t>(share * static_cast<double>(all.size() - 1));
  std::span values(all);
  while (values.size() > kFew) {
    const float pivot = pivot_of(values);
    uint32_t lower = 0;
    uint32_t higher = 0;
    for (const float value : values) {
      lower += static_cast<uint32_t>(value < pivot);
      higher += static_cast<uint32_t>(value > pivot);
    }
    if (place < lower) {
      values = keep(values, [&](float value) { return value < pivot; });
    } else if (place < values.size() - higher) {
      return pivot;
    } else {
      place -= values.size() - higher;
      values = keep(values, [&](float value) { return value > pivot; });
    }
  }
  return nth_of_few(values, place);
}

}  // namespace

double quantile(std::span<const float> values, double share, size_t most) {
  return nth(pick(values.size(), most, [&](size_t index) { return values[index]; }), share);
}

double jitter(std::span<const float> values) {
  constexpr double kToDeviation = 1.0483;
  if (values.size() < 2) return 0;
  const auto distance = [&](size_t index) { return std::abs(values[index + 1] - values[index]); };
  // A lower quantile than the median would do for spikes, but not for clocks that tick coarsely.
  return kToDeviation * nth(pick(values.size() - 1, 4096, distance), 0.5);
}

double sum(std::span<const float> values) {
  // Several sums side by side need not wait for each other.
  std::array<double, 8> sums{};
  for (; values.size() >= sums.size(); values = values.subspan(sums.size())) {
#pragma GCC unroll 8
    for (size_t index = 0; index < sums.size(); ++index) sums[index] += values[index];
  }
  return std::accumulate(values.begin(), values.end(), std::reduce(sums.begin(), sums.end()));
}

void add_to(std::span<float> sums, std::span<const float> more) {
  for (size_t index = 0; index < sums.size(); ++index) sums[index] += more[index];
}

double mean(std::span<const float> values) {
  return values.empty() ? 0 : sum(values) / static_cast<double>(values.size());
}

double weighted_median(std::vector<float> all) {
  constexpr size_t kFew = 256;
  double left = sum(all) / 2;
  std::span values(all);
  // Only the part that holds it needs sorting.
  while (values.size() > kFew) {
    const float pivot = static_cast<float>(quantile(values, 0.5, 31));
    if (!(pivot > 0)) break;
    double higher = 0;
    double equal = 0;
    for (const float value : values) {
      higher += value * static_cast<float>(value > pivot);
      equal += value * static_cast<float>(value == pivot);
    }
    if (higher > 0 && higher >= left) {
      values = keep(values, [&](float value) { return value > pivot; });
    } else if (higher + equal >= left) {
      return pivot;
    } else {
      left -= higher + equal;
      values = keep(values, [&](float value) { return value < pivot; });
    }
  }
  std::ranges::sort(values, std::greater());
  for (const float value : values) {
    left -= value;
    if (left <= 0) return value;
  }
  return 0;
}

double squares_of_ramp(double length, double count) {
  return length / 3 - 1 / (12 * length) - length * length / (4 * count);
}

std::optional<int64_t> period_of(std::span<const int64_t> numbers) {
  if (numbers.size() < limit::kFewestForPeriod) return std::nullopt;
  std::vector<float> distances;
  for (size_t index = 1; index < numbers.size(); ++index) {
    distances.push_back(
        static_cast<float>(format::wrapping_sub(numbers[index], numbers[index - 1])));
  }
  const double usual = median(distances);
  const auto near = std::ranges::count_if(distances, [&](float distance) {
    return std::abs(distance - usual) <= limit::kPeriodSlack * usual;
  });
  const bool regular =
      usual > 1 && usual < 1e15 &&
      static_cast<double>(near) >= limit::kRegularPart * static_cast<double>(distances.size());
  return regular ? std::optional(std::llround(usual)) : std::nullopt;
}

}  // namespace stepscope::steptable
