#include "watch/stack_keeper.hpp"

#include <gtest/gtest.h>

#include <random>

namespace stepscope::watch {
namespace {

constexpr int64_t kMs = 1'000'000;
constexpr uint32_t kStallLine = 1'000'000;

struct FakeSource final : StackSource {
  std::vector<Thread> threads() override { return {50, {1, "thread"}}; }
  bool read(uintptr_t /*thread*/, Positions& positions) override {
    positions = {{1, line}};
    return true;
  }
  std::vector<format::Frame> describe(const Positions& positions) override {
    return {{"train.py", "main", static_cast<uint32_t>(positions[0].instruction)}};
  }
  uintptr_t line = 0;
};

TEST(StackKeeper, TurnsThatAreOftenALittleLateLeaveRoomForStalls) {
  FakeSource source;
  std::array<Pulse, StackKeeper::kMostThreads> pulses;
  int stalls = 0;
  int rows = 0;
  int64_t now = kMs;
  const auto store = [&](const format::Stack& stack) {
    ++rows;
    stalls += stack.frames.at(0).line == kStallLine ? 1 : 0;
  };
  StackKeeper keeper(source, pulses, store, now);
  const auto pass = [&](int ticks, bool stalled) {
    for (int tick = 0; tick < ticks; ++tick) {
      source.line = stalled ? kStallLine : tick;
      now += StackKeeper::kTick;
      keeper.tick(now, now);
    }
  };
  pulses[0].thread = 1;
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int turn = 0; turn < 20'000; ++turn) {
    pulses[0].beat(1, now);
    if (turn % 200 == 199) pass(6, true);
    pass(10 + static_cast<int>(random() % 4), false);
  }
  keeper.flush();
  EXPECT_EQ(stalls, 100);
  EXPECT_LT(rows, 6000 + 11 * now / (1000 * kMs));
}

TEST(StackKeeper, AServerThatIsOftenSilentStoresLittleAndStillItsHang) {
  FakeSource source;
  std::array<Pulse, StackKeeper::kMostThreads> pulses;
  int dumped = 0;
  int64_t now = kMs;
  const auto store = [&](const format::Stack& stack) {
    dumped += stack.kind == format::StackKind::dump ? 1 : 0;
  };
  StackKeeper keeper(source, pulses, store, now);
  const auto pass = [&](int64_t time) {
    for (const int64_t end = now + time; now < end; now += StackKeeper::kTick)
      keeper.tick(now, now);
  };
  pulses[0].thread = 1;
  for (int burst = 0; burst < 1000; ++burst) {
    for (int request = 0; request < 10; ++request) pulses[0].beat(1, now += kMs);
    pass(3000 * kMs);
  }
  EXPECT_LT(dumped, 6000);
  dumped = 0;
  pass(20'000 * kMs);
  EXPECT_GE(dumped, 50);
}

}  // namespace
}  // namespace stepscope::watch
