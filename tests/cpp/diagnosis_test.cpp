#include <gmock/gmock.h>

#include <cmath>

#include "fake_loop.hpp"
#include "report/explain.hpp"

namespace stepscope::test {
namespace {

using diagnose::Finding;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Diagnose : public RunTest {
 protected:
  Lines found_in(const std::string& capture) {
    save(capture);
    diagnosis = diagnose_run();
    return kinds_and_steps(diagnosis.findings);
  }
  Lines found(const std::function<void(Turn&)>& change, format::Properties properties = {}) {
    return found_in(FakeLoop(std::move(properties)).run(400, change).finish());
  }

  [[nodiscard]] const Finding& first() const { return diagnosis.findings.at(0); }
  [[nodiscard]] double evidence_ms(std::string_view key) const {
    const auto fact = std::ranges::find(
        first().evidence, key, [](const auto& each) { return std::string_view(each.first); });
    return static_cast<double>(std::get<int64_t>(fact->second)) / 1e6;
  }
  [[nodiscard]] double cost_ms(size_t index = 0) const {
    return static_cast<double>(diagnosis.findings.at(index).cost) / 1e6;
  }
  template <class T>
  [[nodiscard]] T evidence(std::string_view key) const {
    for (const auto& [name, fact] : first().evidence) {
      if (name == key) return std::get<T>(fact);
    }
    throw std::out_of_range("no evidence " + std::string(key));
  }

  diagnose::Diagnosis diagnosis;
};

bool within(const Turn& turn, int64_t first, int64_t last) {
  return turn.number >= first && turn.number <= last;
}

TEST_F(Diagnose, AHealthyRunHasNoFindings) {
  EXPECT_THAT(found({}), IsEmpty());
  EXPECT_EQ(diagnosis.steps, 399);
  EXPECT_GT(diagnosis.own_share, 0);
}

TEST_F(Diagnose, RunsOfAnyLengthAreSafe) {
  for (int64_t steps = 0; steps < 40; ++steps) {
    EXPECT_THAT(found_in(FakeLoop().run(steps).finish()), IsEmpty()) << steps;
  }
}

TEST_F(Diagnose, WarmUpIsSetApart) {
  EXPECT_THAT(found([](Turn& turn) {
                if (turn.number < 2) turn.pause = "compile", turn.pause_ms = 900;
                if (turn.number == 2) turn.backward += 100;
              }),
              IsEmpty());
  ASSERT_EQ(diagnosis.warm_ups.size(), 1);
  EXPECT_EQ(diagnosis.warm_ups[0].steps.high, 2);
  EXPECT_EQ(diagnosis.warm_ups[0].compile_ns, ms(1800));
}

TEST_F(Diagnose, PausesHaveTheirKindStepsCostAndPeriod) {
  for (const char* kind : {"gc", "compile", "checkpoint"}) {
    EXPECT_THAT(found([&](Turn& turn) {
                  if (turn.number % 100 == 50) turn.pause = kind, turn.pause_ms = 80;
                }),
                ElementsAre(kind + std::string(" 50 150 250 350")));
    EXPECT_NEAR(cost_ms(), 320, 1);
    EXPECT_EQ(evidence<int64_t>("period_steps"), 100);
  }
}

TEST_F(Diagnose, ASteadyWaitForData) {
  EXPECT_THAT(found([](Turn& turn) { turn.data = turn.asleep = 5; }, {{"loader_workers", "0"}}),
              ElementsAre("input_wait 1-399"));
  EXPECT_NEAR(cost_ms(), 399 * 5, 1);
  EXPECT_THAT(first().advice, HasSubstr("num_workers"));
}

TEST_F(Diagnose, AnEpisodeOfWaitingForData) {
  EXPECT_THAT(found([](Turn& turn) { turn.data += within(turn, 120, 179) ? 3 : 0; }),
              ElementsAre("input_wait 120-179"));
  EXPECT_NEAR(cost_ms(), 180, 2);
  EXPECT_EQ(evidence<std::string>("pattern"), "episode");
}

TEST_F(Diagnose, AWaitAtEachEpochsStart) {
  EXPECT_THAT(found([](Turn& turn) { turn.data += turn.number % 100 == 0 ? 70 : 0; }),
              ElementsAre("input_wait 100 200 300"));
  EXPECT_NEAR(cost_ms(), 210, 1);
}

TEST_F(Diagnose, StallsAreToldApartByTheirLines) {
  EXPECT_THAT(found([](Turn& turn) {
                if (turn.number % 150 == 30) turn.unscoped = 60, turn.line = 31;
                if (turn.number == 200) turn.unscoped = 100, turn.line = 77;
              }),
              ElementsAre("stall 30 180 330", "stall 200"));
  EXPECT_EQ(first().where, "train.py:31 log");
  EXPECT_EQ(diagnosis.findings[1].where, "train.py:77 log");
  EXPECT_NEAR(cost_ms(), 180, 1);
}

TEST_F(Diagnose, StallsOfSeveralSizesAreStatedAsARange) {
  found([](Turn& turn) {
    const std::map<int64_t, double> waits{{50, 41}, {90, 53}, {130, 14}, {210, 15}, {340, 14}};
    if (waits.contains(turn.number)) turn.unscoped += waits.at(turn.number);
  });
  EXPECT_THAT(first().summary, HasSubstr("Stalls of 14.0 ms to 53.0 ms"));
  EXPECT_NEAR(evidence_ms("stall_ns"), 41, 0.1);
}

TEST_F(Diagnose, AStallKeepsItsSizeWhereTheMachineOrADeviceLowersItsCost) {
  const auto stalls = [](const Turn& turn) { return turn.number % 100 == 50; };
  found([&](Turn& turn) {
    if (stalls(turn)) turn.unscoped += 50, turn.run_queue = 10;
  });
  EXPECT_NEAR(cost_ms(), 4 * 40, 4);
  EXPECT_THAT(first().summary, HasSubstr("Stalls of 50.0 ms"));
  found(
      [&](Turn& turn) {
        turn.backward = stalls(turn) ? 1 : 31;
        if (stalls(turn)) turn.unscoped += 100;
      },
      {{"async_device", "jax"}});
  EXPECT_NEAR(cost_ms(), 4 * 70, 8);
  EXPECT_THAT(first().summary, HasSubstr("Stalls of 100 ms"));
}

TEST_F(Diagnose, SharesAreOfAllRecordingsAndNoStepLosesMoreThanItsTime) {
  for (int64_t index = 0; index < 100; ++index) {
    FakeLoop loop({{"process", "one"}}, Script::kStart + ms(100) * index);
    save(loop.run(1, [](Turn& turn) { turn.run_queue = 500; }).finish(), std::to_string(index));
  }
  double shares = 0;
  for (const Finding& finding : diagnose_run().findings) shares += finding.share;
  EXPECT_LE(shares, 0.33);
}

TEST_F(Diagnose, AStallWithNoEvidenceIsUnexplained) {
  EXPECT_THAT(found([](Turn& turn) { turn.gap = turn.number == 90 ? 200 : turn.gap; },
                    {{"version.python", "3.11"}}),
              ElementsAre("stall 90"));
  EXPECT_FALSE(first().explained);
  EXPECT_THAT(first().summary, HasSubstr("unexplained"));
  EXPECT_THAT(first().advice, HasSubstr("stepscope run"));
}

TEST_F(Diagnose, AShiftHasItsFirstStepAndScope) {
  EXPECT_THAT(found([](Turn& turn) { turn.backward += turn.number >= 250 ? 1.5 : 0; }),
              ElementsAre("slowdown 250-399"));
  EXPECT_EQ(first().scope, "backward");
  EXPECT_NEAR(cost_ms(), 225, 8);
}

TEST_F(Diagnose, ADrift) {
  found([](Turn& turn) {
    turn.forward += 0.01 * static_cast<double>(std::max<int64_t>(turn.number - 100, 0));
  });
  ASSERT_EQ(diagnosis.findings.size(), 1);
  EXPECT_EQ(evidence<std::string>("pattern"), "drift");
  EXPECT_NEAR(static_cast<double>(evidence<int64_t>("from_step")), 100, 10);
  EXPECT_NEAR(cost_ms(), 450, 25);
}

TEST_F(Diagnose, AMetricExplainsASlowdownAndWorkExcusesIt) {
  const auto grow = [](Turn& turn) {
    const double size = turn.number >= 200 ? 1.5 : 1;
    turn.forward *= size;
    turn.backward *= size;
    turn.metrics = {{"length", 128 * size},
                    {"epoch", std::floor(static_cast<double>(turn.number) / 50)}};
    return 1000 * size;
  };
  EXPECT_THAT(found(grow), ElementsAre("slowdown 200-399"));
  EXPECT_EQ(evidence<std::string>("metric"), "length");
  EXPECT_THAT(found([&](Turn& turn) { turn.tokens = grow(turn); }), IsEmpty());
}

TEST_F(Diagnose, APassOverAWholePromptIsNoStall) {
  const auto generate = [](Turn& turn) {
    const bool has_prompt = turn.number % 30 == 0;
    turn.metrics = {{"input_bytes", has_prompt ? 800 : 8}};
    turn.forward += has_prompt ? 40 + static_cast<double>(turn.number % 7) * 10 : 0;
  };
  EXPECT_THAT(found(generate), IsEmpty());
  EXPECT_THAT(found([&](Turn& turn) {
                generate(turn);
                turn.forward += turn.number == 200 ? 150 : 0;
              }),
              ElementsAre("stall 200"));
}

TEST_F(Diagnose, ASlowerCoreIsNotTheCode) {
  for (const Finding& finding :
       (found([](Turn& turn) { turn.core_slowness = turn.number >= 150 ? 1.5 : 1; }),
        diagnosis.findings)) {
    EXPECT_EQ(finding.kind, diagnose::Kind::contention);
  }
  EXPECT_EQ(diagnosis.steps, 399);
}

TEST_F(Diagnose, WaitingForACoreIsContentionUnlessAQuotaHeldItBack) {
  const auto wait = [](Turn& turn) {
    turn.run_queue = within(turn, 100, 159) ? 8 : 0;
    turn.backward += turn.run_queue;
  };
  EXPECT_THAT(found(wait), ElementsAre("contention 100-159"));
  EXPECT_NEAR(cost_ms(), 480, 5);
  EXPECT_THAT(found([&](Turn& turn) {
                wait(turn);
                turn.throttled = turn.run_queue;
              }),
              ElementsAre("throttling 100-159"));
}

TEST_F(Diagnose, ASmallStallIsNotBlamedIfAStepWaitsLongerForACore) {
  const auto beside_waits_of = [&](double wait) {
    return found([&](Turn& turn) {
      if (within(turn, 200, 399)) turn.backward += turn.run_queue = wait;
      if (turn.number == 100) turn.unscoped = 60, turn.line = 7;
    });
  };
  EXPECT_THAT(beside_waits_of(20), ElementsAre("contention 200-399", "stall 100"));
  EXPECT_THAT(beside_waits_of(100), ElementsAre("contention 200-399"));
}

TEST_F(Diagnose, ThreadsThatStepSideBySideWaitForEachOtherOnABusyMachine) {
  const auto with_stalls_of = [&](double length, bool side_by_side) {
    FakeLoop loop;
    loop.run(400, [&](Turn& turn) {
      if (within(turn, 200, 399)) turn.backward += turn.run_queue = 20;
      if (within(turn, 100, 130) && turn.number % 10 == 0) turn.unscoped = length, turn.line = 7;
    });
    if (side_by_side) loop.script.step("train", 400, loop.now - ms(3), loop.now - ms(2));
    return found_in(loop.finish());
  };
  const auto stall = testing::Contains(testing::StartsWith("stall 100 110"));
  EXPECT_THAT(with_stalls_of(60, false), stall);
  EXPECT_THAT(with_stalls_of(60, true), testing::Not(stall));
  EXPECT_THAT(with_stalls_of(200, true), stall);
}

TEST_F(Diagnose, ABusyMachineStretchesAPauseButDoesNotHideIt) {
  EXPECT_THAT(found([](Turn& turn) {
                if (turn.number % 20 == 10) turn.pause = "checkpoint", turn.pause_ms = 10;
                turn.run_queue = (turn.forward + turn.backward + turn.pause_ms) / 2;
              }),
              ElementsAre("contention 1-399", testing::StartsWith("checkpoint 10 30 50")));
  EXPECT_NEAR(cost_ms(0), 399 * 5 + 20 * 5, 20);
  EXPECT_NEAR(cost_ms(1), 20 * 5, 5);
}

TEST_F(Diagnose, AStallAtTheTopOfTheLoopIsTheNextStepsUnlessItWasAWaitForACore) {
  const auto stall = [](Turn& turn) {
    if (turn.number == 200) turn.gap = 200, turn.gap_at_top = true;
  };
  EXPECT_THAT(found(stall), ElementsAre("stall 201"));
  EXPECT_THAT(found([&](Turn& turn) {
                stall(turn);
                if (turn.number == 201) turn.throttled = turn.run_queue = 200;
              }),
              ElementsAre("throttling 200"));
  EXPECT_NEAR(cost_ms(), 200, 2);
}

TEST_F(Diagnose, WhatASlowCoreAddsIsNotLeftWhereTheWaitForItFell) {
  EXPECT_THAT(found([](Turn& turn) {
                if (within(turn, 100, 199)) turn.gap = 30, turn.core_slowness = 1.3;
                if (within(turn, 101, 200)) turn.run_queue = 30;
              }),
              ElementsAre("contention 100-199"));
  EXPECT_NEAR(cost_ms(), 3000, 60);
}

TEST_F(Diagnose, AWaitForACoreGoesOnAfterTheLastReading) {
  EXPECT_THAT(found([](Turn& turn) {
                turn.backward += turn.run_queue = within(turn, 320, 389) ? 10 : 0;
                turn.core_slowness = turn.number < 390 ? 1 : 1.3;
                turn.reads_counters = turn.number < 350;
              }),
              ElementsAre("contention 320-389"));
  EXPECT_NEAR(cost_ms(), 700, 20);
}

TEST_F(Diagnose, SleepShowsASmallRiseOnANoisyCoreUnlessItHasAnotherReason) {
  const auto with = [&](const std::function<void(Turn&)>& reason) {
    return found([&](Turn& turn) {
      turn.core_slowness = turn.number % 8 == 0 ? 1.2 : 1;
      if (!within(turn, 100, 299)) return;
      turn.backward += turn.asleep = 1;
      reason(turn);
    });
  };
  EXPECT_THAT(with([](Turn&) {}), ElementsAre("slowdown 100-299"));
  EXPECT_THAT(with([](Turn& turn) { turn.other_threads = 1; }), IsEmpty());
  EXPECT_THAT(with([](Turn& turn) { turn.data += turn.asleep = 3; }),
              ElementsAre("input_wait 100-299"));
}

TEST_F(Diagnose, AGpuThatLowersItsClock) {
  EXPECT_THAT(found([](Turn& turn) {
                const bool hot = turn.number >= 300;
                turn.backward += hot ? 2 : 0;
                turn.levels = {{"gpu0_throttled", hot}, {"gpu0_sm_clock_mhz", hot ? 1200 : 1800}};
              }),
              ElementsAre("throttling 300-399"));
  EXPECT_NEAR(cost_ms(), 200, 20);
}

TEST_F(Diagnose, TimeIsNeverBlamedTwice) {
  EXPECT_THAT(
      found([](Turn& turn) {
        if (turn.number % 100 == 50) turn.pause = "gc", turn.pause_ms = 100;
        if (within(turn, 140, 259)) turn.data += 2.5;
        if (turn.number == 250) turn.unscoped = 200, turn.line = 5;
        if (turn.number >= 300) turn.forward += 1.2;
      }),
      ElementsAre("gc 50 150 250 350", "input_wait 140-259", "stall 250", "slowdown 300-399"));
  EXPECT_NEAR(cost_ms(0) + cost_ms(1) + cost_ms(2) + cost_ms(3), 400 + 300 + 200 + 120, 10);
}

TEST_F(Diagnose, ALeakHasItsRateAndTheStepsLeft) {
  EXPECT_THAT(found([](Turn& turn) {
                turn.rss +=
                    1e6 * static_cast<double>(turn.number) + (turn.number % 3 == 0 ? 40e6 : 0);
                turn.levels = {{"cgroup_memory_limit_bytes", 2e9}};
              }),
              ElementsAre("memory_growth 1-399"));
  EXPECT_NEAR(evidence<double>("bytes_per_step"), 1e6, 2e4);
  EXPECT_NEAR(static_cast<double>(evidence<int64_t>("steps_left")), 1100, 30);
}

TEST_F(Diagnose, ACacheThatLevelsOffIsNoLeak) {
  EXPECT_THAT(found([](Turn& turn) {
                turn.rss += 1e6 * static_cast<double>(std::min<int64_t>(turn.number, 250));
              }),
              IsEmpty());
  EXPECT_THAT(found([](Turn& turn) {
                turn.rss += 3e8 * (1 - std::exp(static_cast<double>(-turn.number) / 100));
              }),
              IsEmpty());
  EXPECT_THAT(found([](Turn& turn) { turn.rss += turn.number > 300 ? 2e8 : 0; }), IsEmpty());
}

TEST_F(Diagnose, ReservedMemoryThatGrowsAloneIsFragmentation) {
  EXPECT_THAT(found([](Turn& turn) {
                turn.levels = {{"cuda0_allocated_bytes", 1e9},
                               {"cuda0_reserved_bytes",
                                2e9 + 2e7 * std::floor(static_cast<double>(turn.number) / 10)}};
              }),
              ElementsAre("memory_growth 1-399"));
  EXPECT_THAT(first().summary, HasSubstr("fragmenting"));
}

TEST_F(Diagnose, TheFirstStepWithNaN) {
  EXPECT_THAT(found([](Turn& turn) {
                turn.metrics = {{"loss", turn.number >= 77 ? NAN : 2},
                                {"norm", turn.number >= 76 ? INFINITY : 1}};
              }),
              ElementsAre("nonfinite_metric 76"));
  EXPECT_EQ(evidence<std::string>("metric"), "norm");
}

TEST_F(Diagnose, AHangHasItsScopeAndLineButIdlingIsNone) {
  const auto stuck_in = [&](const char* cat) {
    FakeLoop loop;
    loop.run(50);
    loop.script.begin("fetch", loop.now, cat);
    loop.script.stack({.kind = format::StackKind::dump,
                       .track = 1,
                       .time = loop.now + ms(2000),
                       .frames = {{"train.py", "fetch", 12}}});
    loop.script.end_chunk(loop.now + ms(9000));
    loop.script.open_step("train", 50, loop.now, loop.now + ms(10'000));
    return found_in(loop.script.finish(loop.now + ms(10'000), format::EndState::killed));
  };
  EXPECT_THAT(stuck_in("data"), ElementsAre("hang 50"));
  EXPECT_EQ(first().scope, "fetch");
  EXPECT_EQ(first().where, "train.py:12 fetch");
  EXPECT_NEAR(cost_ms(), 10'000, 1);
  EXPECT_THAT(stuck_in("idle"), IsEmpty());
}

TEST_F(Diagnose, WhySetsAStepBesideATypicalOne) {
  found([](Turn& turn) {
    if (turn.number == 200) turn.unscoped = 100.1, turn.line = 77, turn.data += 10;
  });
  const diagnose::Why why = report::explain_step(open(), {}, std::nullopt, 200);
  EXPECT_NEAR(why.ns - why.typical_ns, 110e6, 0.3e6);
  EXPECT_EQ(why.slower_steps, 0);
  EXPECT_EQ(why.scopes.at(0).path, "(untracked)");
  EXPECT_NEAR(why.scopes[0].ns - why.scopes[0].typical_ns, 100e6, 1e3);
  EXPECT_EQ(why.scopes.at(1).path, "data");
  EXPECT_EQ(why.lines.at(0).where, "train.py:77 log");
  EXPECT_THAT(kinds_and_steps(why.findings), ElementsAre("stall 200"));
  EXPECT_THAT([&] { report::explain_step(open(), {}, "eval", 200); },
              testing::ThrowsMessage<base::ReadError>(
                  "there is no step eval:200; the run has train:0-399"));
}

TEST_F(Diagnose, TinyScopesAddUpInALongStepAndInTheGapBeforeIt) {
  constexpr int64_t kCount = 20'000;
  Script script;
  const auto fill = [&](std::string_view name, std::string_view cat, int64_t from) {
    script.scope(name, from, from + ms(10'000), cat);
    for (int64_t index = 1; index <= kCount; ++index) {
      const int64_t start = from + ms(10'000) + index * 1000;
      script.scope(name, start, start + 300, cat);
    }
  };
  script.step("train", 0, 0, ms(1));
  fill("fetch", "data", ms(1));
  fill("cell", {}, ms(11'000));
  script.step("train", 1, ms(11'000), ms(22'000));
  save(script.finish(ms(22'000)));

  std::map<std::string, double> times;
  for (const auto& scope : report::explain_step(open(), {}, std::nullopt, 1).scopes) {
    times[scope.path] = scope.ns;
  }
  EXPECT_NEAR(times["fetch"], 10'006e6, 2e3);
  EXPECT_NEAR(times["cell"], 10'006e6, 2e3);
  EXPECT_NEAR(times["(untracked)"], 994e6, 2e3);
}

TEST_F(Diagnose, SmallAmountsOfWorkAddToALargeOne) {
  const format::Series tokens{.name = "tokens", .kind = format::SeriesKind::work};
  Script script;
  script.value(tokens, 1e8, 1);
  for (int64_t index = 0; index < 10'000; ++index) script.value(tokens, 1, 2 + index);
  script.step("train", 0, 0, ms(1));
  save(script.finish(ms(1)));
  EXPECT_EQ(report::explain_step(open(), {}, std::nullopt, 0).metrics.at(0).value, 1e8 + 1e4);
}

TEST_F(Diagnose, AShiftShowsThroughACoreThatChangesSpeed) {
  const auto moody = [](Turn& turn) { turn.core_slowness = turn.number / 50 % 4 == 1 ? 1.6 : 1; };
  EXPECT_THAT(found(moody), IsEmpty());
  EXPECT_THAT(found([&](Turn& turn) {
                moody(turn);
                if (turn.number >= 200) turn.forward += 1 / turn.core_slowness;
              }),
              ElementsAre("slowdown 200-399"));
  EXPECT_EQ(first().scope, "forward");
  EXPECT_NEAR(cost_ms(), 200, 20);
}

TEST_F(Diagnose, ASlowdownThatComesWithPageFaultsSaysSo) {
  EXPECT_THAT(found([](Turn& turn) {
                turn.levels["minor_faults"] = turn.number >= 200 ? 1000 : 2;
                if (turn.number >= 200) turn.forward += 3;
              }),
              ElementsAre("slowdown 200-399"));
  EXPECT_NEAR(evidence<double>("page_faults"), 1000, 5);
}

TEST_F(Diagnose, ASmallRiseInPageFaultsIsNoFinding) {
  EXPECT_THAT(found([](Turn& turn) {
                turn.levels["minor_faults"] = turn.number >= 300 ? 1000 : 2;
                if (turn.number >= 300) turn.forward += 2;
              }),
              ElementsAre());
}

TEST_F(Diagnose, AQuotaListsOnlyTheStepsThatItStopped) {
  EXPECT_THAT(found([](Turn& turn) {
                if (!within(turn, 100, 112) || turn.number % 3 != 0) return;
                turn.backward += turn.throttled = turn.run_queue = 40;
              }),
              ElementsAre("throttling 102 105 108 111"));
}

TEST_F(Diagnose, ALittleStealTakesNoPartOfAStall) {
  EXPECT_THAT(found([](Turn& turn) {
                turn.levels["machine_steal_percent"] = turn.number == 100 ? 40 : 0;
                if (turn.number == 100) turn.backward += turn.asleep = 200;
              }),
              ElementsAre("stall 100"));
  EXPECT_NEAR(cost_ms(), 200, 2);
}

TEST_F(Diagnose, ALittleContentionTakesNoPartOfASlowdown) {
  found([](Turn& turn) {
    turn.backward += turn.number >= 200 ? 2 : 0;
    turn.run_queue = 0.3;
  });
  EXPECT_EQ(first().kind, diagnose::Kind::slowdown);
  EXPECT_NEAR(cost_ms(), 400, 20);
}

TEST_F(Diagnose, ACacheThatFillsSoonAfterTheStartIsWarmUp) {
  EXPECT_THAT(found([](Turn& turn) { turn.unscoped += within(turn, 4, 150) ? 2 : 0; }), IsEmpty());
}

TEST_F(Diagnose, WhatLastsForMostOfTheRunIsNoWarmUp) {
  found([](Turn& turn) { turn.unscoped += within(turn, 4, 280) ? 2 : 0; });
  EXPECT_EQ(first().kind, diagnose::Kind::slowdown);
  found([](Turn& turn) { turn.backward += turn.number < 280 ? 2 : 0; });
  EXPECT_THAT(first().summary, HasSubstr(" ms in steps 1-279, and 6.0"));
  EXPECT_THAT(first().advice, HasSubstr("at step 280:"));
}

TEST_F(Diagnose, BatchesLoadedAheadDoNotMakeASteadyWaitAnEpisode) {
  found([](Turn& turn) { turn.data = turn.number < 6 ? 0.9 : 5; }, {{"loader_workers", "1"}});
  EXPECT_EQ(evidence<std::string>("pattern"), "steady");
  EXPECT_NEAR(cost_ms(), 394 * 5, 60);
}

TEST_F(Diagnose, WhatACompilerKeepsIsNoLeak) {
  EXPECT_THAT(found([](Turn& turn) {
                if (turn.number % 50 == 25) turn.pause = "compile", turn.pause_ms = 80;
                turn.rss += 2e7 * std::floor(static_cast<double>(turn.number + 25) / 50);
              }),
              ElementsAre("compile 25 75 125 175 225 275 325 375"));
}

}  // namespace
}  // namespace stepscope::test
