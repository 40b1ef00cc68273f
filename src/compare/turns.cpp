#include "compare/turns.hpp"

#include <algorithm>
#include <cmath>

#include "model/quantile.hpp"

namespace stepscope::compare {
namespace {

constexpr double kRareLength = 4;      // times a typical step
constexpr double kLeastRareNs = 15e6;  // more than waking up takes
constexpr double kRareBlocks = 0.34;
constexpr double kAssumedLaunches = 2;  // what the assumed luck counts for
constexpr double kRiskOfLooking = 0.02;
constexpr double kMixingPrecision = 0.25;  // makes the interval tightest for about ten launches

double rare_part(double ns, double steps, double typical_ns) {
  const double excess = ns - steps * typical_ns;
  return excess > kRareLength * typical_ns + kLeastRareNs ? excess : 0;
}

// Each block's time. A rare cost counts wherever it falls, so it is shared among all of a block's
// steps, the settling ones too. A frequent one is in the measured steps often enough.
std::vector<double> times_of(const Launch& launch, size_t side) {
  std::vector<float> each;
  for (const auto& pair : launch)
    each.push_back(static_cast<float>(pair[side].ns / pair[side].steps));
  const double typical = model::median_of(each);
  const auto with_one = std::ranges::count_if(launch, [&](const auto& pair) {
    return pair[side].longest_ns > kRareLength * typical + kLeastRareNs;
  });
  const bool are_rare =
      static_cast<double>(with_one) < kRareBlocks * static_cast<double>(launch.size());
  std::vector<double> times;
  for (const auto& pair : launch) {
    const Block& block = pair[side];
    const double inside = has_rare_cost(block, typical) ? block.longest_ns - typical : 0;
    const double before = rare_part(block.settling_ns, block.settling_steps, typical);
    const double part = block.steps / (block.steps + block.settling_steps);
    times.push_back(block.ns + (are_rare ? (inside + before) * part - inside : 0));
  }
  return times;
}

struct LaunchResult {
  explicit LaunchResult(const Launch& launch) {
    std::vector<double> errors(launch.size());
    for (size_t side = 0; side < 2; ++side) {
      const std::vector<double> times = times_of(launch, side);
      double time = 0;
      double amount = 0;
      for (size_t pair = 0; pair < launch.size(); ++pair) {
        time += times[pair];
        amount += launch[pair][side].amount;
        steps += launch[pair][side].steps;
      }
      log_ns.at(side) = std::log(time / amount);
      for (size_t pair = 0; pair < launch.size(); ++pair)
        errors[pair] = times[pair] / time - launch[pair][side].amount / amount - errors[pair];
    }
    for (const double error : errors) squares += error * error;
    pairs = static_cast<double>(launch.size());
  }
  [[nodiscard]] double change() const { return log_ns[1] - log_ns[0]; }

  std::array<double, 2> log_ns{};
  double steps = 0;
  double pairs = 0;
  double squares = 0;  // of what each pair adds to the error of `change`
};

// Standard errors on each side that hold at all counts at once. It inverts the t-test's martingale
// under a normal mixture of effect sizes.
double width_at_any_look(double count) {
  const double mixed = count + kMixingPrecision;
  const double bound =
      std::pow(kRiskOfLooking * kRiskOfLooking * kMixingPrecision / mixed, 1 / count);
  const double room = bound * mixed - kMixingPrecision;
  return room > 0 ? std::sqrt((1 - bound) * mixed * (count - 1) / room) : INFINITY;
}

}  // namespace

bool has_rare_cost(const Block& block, double typical_ns) {
  // A host that runs ahead of its device has long steps that cost nothing.
  const double excess = rare_part(block.longest_ns, 1, typical_ns);
  return excess > 0 && block.ns - block.steps * typical_ns > excess / 2;
}

TurnResult compare_turns(std::span<const Launch> launches, TurnRules rules) {
  const std::vector<LaunchResult> all(launches.begin(), launches.end());
  double steps = 0;
  for (const LaunchResult& launch : all) steps += launch.steps;
  std::array<double, 2> log_ns{};
  double weights = 0;  // their squares
  double squares_within = 0;
  double pairs = 0;
  for (const LaunchResult& launch : all) {
    const double weight = launch.steps / steps;
    for (size_t side = 0; side < 2; ++side) log_ns.at(side) += weight * launch.log_ns.at(side);
    weights += weight * weight;
    squares_within += weight * launch.squares * launch.pairs / std::max(launch.pairs - 1, 1.0);
    pairs += launch.pairs - 1;
  }
  const double change = log_ns[1] - log_ns[0];
  const double count = 1 / weights;
  double squares = kAssumedLaunches * (squares_within + rules.luck * rules.luck);
  for (const LaunchResult& launch : all)
    squares += count * launch.steps / steps * std::pow(launch.change() - change, 2);
  const double freedom = count - 1 + kAssumedLaunches;
  const double width = pairs + count < 2 + 1e-9 ? INFINITY
                       : rules.is_last_look     ? t_quantile(freedom)
                                                : width_at_any_look(freedom + 1);
  const double margin = width * std::sqrt(squares / freedom / count);
  TurnResult result{std::exp(log_ns[0]), std::exp(log_ns[1]), std::expm1(change),
                    std::expm1(change - margin), std::expm1(change + margin)};
  const double limit = rules.threshold;
  result.verdict = result.low > 0 && result.change > limit     ? Verdict::regressed
                   : result.high < 0 && result.change < -limit ? Verdict::improved
                   : result.high <= limit                      ? Verdict::same
                                                               : Verdict::inconclusive;
  result.is_decided =
      result.low > limit || result.high < -limit || (result.low >= -limit && result.high <= limit);
  return result;
}

}  // namespace stepscope::compare
