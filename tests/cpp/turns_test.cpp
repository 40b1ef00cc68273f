#include "compare/turns.hpp"

#include <gmock/gmock.h>

#include <random>

namespace stepscope::test {
namespace {

using compare::Launch;

constexpr double kStepNs = 5e6;

Launch make_launch(std::mt19937& random, double change, double luck, double noise) {
  std::normal_distribution<double> normal;
  const double own_change = (1 + change) * std::exp(luck * normal(random));
  Launch launch(12);
  for (auto& pair : launch) {
    const double machine = std::exp(0.3 * normal(random));
    for (size_t side = 0; side < 2; ++side) {
      const double step =
          kStepNs * machine * (side == 1 ? own_change : 1) * (1 + noise * normal(random));
      pair[side] = {1, step, 12, 12 * step, step, 12};
    }
  }
  return launch;
}

TEST(Turns, TheIntervalHoldsThoughItIsLookedAtAfterEachLaunch) {
  for (const double luck : {0.0, 0.01, 0.03}) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    int missed_at_any_look = 0;
    int missed_at_the_end = 0;
    double changes = 0;
    constexpr int kTrials = 200;
    for (int trial = 0; trial < kTrials; ++trial) {
      std::vector<Launch> launches;
      bool missed = false;
      while (launches.size() < 12) {
        launches.push_back(make_launch(random, 0.05, luck, 0.04));
        const auto found = compare::compare_turns(launches, {0.05, 0.01, false});
        missed = missed || (launches.size() >= 3 && (found.low > 0.05 || found.high < 0.05));
      }
      const auto last = compare::compare_turns(launches, {0.05, 0.01, true});
      missed_at_any_look += missed ? 1 : 0;
      missed_at_the_end += last.low > 0.05 || last.high < 0.05 ? 1 : 0;
      changes += last.change;
    }
    EXPECT_LE(missed_at_any_look, 0.04 * kTrials) << luck;
    EXPECT_LE(missed_at_the_end, 0.1 * kTrials) << luck;
    EXPECT_NEAR(changes / kTrials, 0.05, 0.003) << luck;
  }
}

TEST(Turns, ARareCostCountsAlikeInASettlingStep) {
  constexpr double kCost = 200e6;
  const compare::Block plain{1, kStepNs, 9, 9 * kStepNs, kStepNs, 9};
  for (const bool is_measured : {false, true}) {
    Launch launch(20, {plain, plain});
    compare::Block& block = launch[7][1];
    (is_measured ? block.ns : block.settling_ns) += kCost;
    block.longest_ns += is_measured ? kCost : 0;
    const auto found = compare::compare_turns(std::array{launch}, {0.05, 0.01, true});
    EXPECT_NEAR(found.change, kCost / (200 * kStepNs), 1e-6);
  }
}

}  // namespace
}  // namespace stepscope::test
