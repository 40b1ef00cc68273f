#include "compare/comparison.hpp"

#include <gmock/gmock.h>

#include <random>

#include "fake_loop.hpp"

namespace stepscope::test {
namespace {

using compare::Profile;
using compare::Verdict;
using Change = std::function<void(Turn&)>;

class Compare : public RunTest {
 protected:
  Profile profile(const Change& change, int64_t steps = 400) {
    save(FakeLoop({}, Script::kStart, ++seed_).run(steps, change).finish());
    return compare::profile_attempts(open(), {}).at(0);
  }
  static compare::LoopComparison of(const std::vector<Profile>& a, const std::vector<Profile>& b) {
    return compare::compare(a, b, 0.05).loops.at(0);
  }

 private:
  uint64_t seed_ = 0;
};

TEST_F(Compare, NamesTheScopeOfARegressionAndOfAnImprovement) {
  const Profile fast = profile({});
  const Profile slow = profile([](Turn& turn) { turn.forward += 1; });
  const auto worse = of({fast}, {slow});
  EXPECT_EQ(worse.verdict, Verdict::regressed);
  EXPECT_NEAR(worse.ns.difference(), 1e6, 2e4);
  EXPECT_EQ(worse.scopes.at(worse.cause.value()).path, "forward");
  EXPECT_EQ(of({slow}, {fast}).verdict, Verdict::improved);
  EXPECT_EQ(of({fast}, {profile({})}).verdict, Verdict::same);
}

TEST_F(Compare, GapsAndRarePausesCountAndWarmUpDoesNot) {
  const Profile plain = profile({});
  EXPECT_EQ(of({plain}, {profile([](Turn& turn) { turn.gap = 1; })}).verdict, Verdict::regressed);
  const auto pauses = [](Turn& turn) { turn.unscoped += turn.number % 20 == 5 ? 30 : 0; };
  EXPECT_EQ(of({plain}, {profile(pauses)}).verdict, Verdict::regressed);
  const auto cold = [](Turn& turn) { turn.forward += turn.number < 3 ? 2000 : 0; };
  EXPECT_EQ(of({plain}, {profile(cold)}).verdict, Verdict::same);
}

TEST_F(Compare, WhatBothSidesDoAtTheSameStepsIsNoNoise) {
  const auto saves = [](Turn& turn) { turn.unscoped += turn.number % 150 == 90 ? 800 : 0; };
  EXPECT_EQ(of({profile(saves)}, {profile(saves)}).verdict, Verdict::same);
}

TEST_F(Compare, ALargerStepIsNotASlowerOne) {
  const auto small = [](Turn& turn) { turn.tokens = 1000; };
  const auto large = [](Turn& turn) { turn.tokens = 2000, turn.backward += 10.3; };
  const auto compared = of({profile(small)}, {profile(large)});
  EXPECT_EQ(compared.unit, "tokens");
  EXPECT_EQ(compared.verdict, Verdict::same);
}

TEST_F(Compare, FewStepsOrScatteredRunsCannotTell) {
  EXPECT_EQ(of({profile({}, 3)}, {profile({}, 3)}).verdict, Verdict::inconclusive);
  const auto plus = [&](double extra) {
    return profile([=](Turn& turn) { turn.forward += extra; });
  };
  EXPECT_EQ(of({plus(0), plus(2), plus(1)}, {plus(3), plus(0), plus(2)}).verdict,
            Verdict::inconclusive);
}

TEST_F(Compare, TheMachineIsNotBlamedOnTheCode) {
  const Profile plain = profile({});
  for (const Change& change : {Change([](Turn& turn) { turn.core_slowness = 1.3; }),
                               Change([](Turn& turn) { turn.backward += turn.run_queue = 4; })}) {
    const auto compared = of({plain}, {profile(change)});
    EXPECT_TRUE(compared.machine_differs);
    EXPECT_NE(compared.verdict, Verdict::regressed);
  }
}

TEST_F(Compare, IntervalsHoldThoughNeighboursAreAlike) {
  std::mt19937_64 random(5);  // NOLINT(bugprone-random-generator-seed)
  double wander = 0;
  const auto wandering = [&](Turn& turn) {
    wander = 0.9 * wander + static_cast<double>(random() % 1000) / 2000 - 0.25;
    turn.backward += wander;
  };
  int covered = 0;
  for (int trial = 0; trial < 200; ++trial) {
    covered += of({profile(wandering)}, {profile(wandering)}).ns.is_clear() ? 0 : 1;
  }
  EXPECT_GE(covered, 184);
}

TEST_F(Compare, AFasterMachineDoesNotHideARegression) {
  const Profile hidden = profile([](Turn& turn) {
    turn.core_slowness = 0.8;
    turn.forward += 2.5;
  });
  EXPECT_EQ(of({profile({})}, {hidden}).verdict, Verdict::inconclusive);
}

}  // namespace
}  // namespace stepscope::test
