// Statistics that a few wild values do not move.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trend/line_fit.hpp"

namespace stepscope::steptable {

using Times = std::vector<float>;  // nanoseconds, one for each step

// A forged capture can hold any number, and this many nanoseconds still fit an integer.
inline constexpr double kLongestTime = 1e17;
inline constexpr double kPercent = 100;

// From at most `most` of the values, spread over all. 0 if there are none.
double quantile(std::span<const float> values, double share, size_t most = 4096);
inline double median(std::span<const float> values) { return quantile(values, 0.5); }

// The standard deviation that the median distance between neighbours implies. Shifts leave it be.
double jitter(std::span<const float> values);

double sum(std::span<const float> values);
void add_to(std::span<float> sums, std::span<const float> more);  // one by one
double mean(std::span<const float> values);

// Half of the total is in values at least this large.
double weighted_median(std::vector<float> all);

using trend::correlation;
using trend::fit_line;

// The sum of squares of `count` values around their mean. The last `length` of them rise evenly
// from 0 to 1, and the others are 0.
double squares_of_ramp(double length, double count);

// The distance that most neighbours have, among rising numbers.
std::optional<int64_t> period_of(std::span<const int64_t> numbers);

}  // namespace stepscope::steptable
