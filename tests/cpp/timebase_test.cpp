#include "journal/timebase.hpp"

#include <gtest/gtest.h>

namespace stepscope::journal {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr uint64_t kRate = 4'000'000'000;  // ticks a second; a tick is an exact binary fraction
constexpr uint64_t kWrap = uint64_t{1} << 48;

// Its latest anchor is `ticks`, at 10 s.
Timebase ending_at(uint64_t ticks) {
  return {{.ticks = ticks - kRate, .time = 9 * kSecond}, {.ticks = ticks, .time = 10 * kSecond}};
}

int64_t time_at(const Timebase& timebase, uint64_t ticks) {
  return timebase.time_of(first_word(ticks, kEnd | kMaxSite));
}

TEST(Timebase, HoldsBetweenAndBeyondAnchorsAcrossAWrap) {
  for (const uint64_t start : {5 * kRate, kWrap - 400, 7 * kWrap - 400, uint64_t{0} - 400}) {
    Timebase timebase = ending_at(start);
    timebase.advance({.ticks = start + kRate, .time = 11 * kSecond});
    for (const int64_t ns :
         std::vector<int64_t>{-kSecond, 0, 99, 100, 101, kSecond - 1, kSecond, 60 * kSecond}) {
      EXPECT_EQ(time_at(timebase, start + static_cast<uint64_t>(4 * ns)), 10 * kSecond + ns)
          << start;
    }
  }
}

TEST(Timebase, FollowsDrift) {
  Timebase timebase = ending_at(5 * kRate);
  timebase.advance({.ticks = 6 * kRate, .time = 11 * kSecond + 1001});
  EXPECT_EQ(time_at(timebase, 5 * kRate + kRate / 2), 10 * kSecond + kSecond / 2 + 500);
}

TEST(Timebase, ACounterJumpStretchesNothing) {
  for (const uint64_t after : {3600 * kRate, kRate}) {
    Timebase timebase = ending_at(100 * kRate);
    timebase.advance({.ticks = after, .time = 11 * kSecond});
    EXPECT_EQ(time_at(timebase, 100 * kRate + 4000), 10 * kSecond + 1000);
    EXPECT_EQ(time_at(timebase, after - 4000), 11 * kSecond - 1000);
    timebase.advance({.ticks = after + kRate, .time = 12 * kSecond});
    EXPECT_EQ(time_at(timebase, after + 2 * kRate), 13 * kSecond);
  }
}

TEST(Timebase, LearnsANewRate) {
  Timebase timebase = ending_at(5 * kRate);
  timebase.advance({.ticks = 7 * kRate, .time = 11 * kSecond});
  timebase.advance({.ticks = 9 * kRate, .time = 12 * kSecond});
  EXPECT_EQ(time_at(timebase, 9 * kRate + 8000), 12 * kSecond + 1000);
}

TEST(Timebase, SurvivesAFreezeLongerThanAWordCanTell) {
  constexpr int64_t kFrozen = 200'000;
  constexpr uint64_t kThawed = (5 + kFrozen) * kRate;
  static_assert(kFrozen * kRate > 2 * kWrap);
  Timebase timebase = ending_at(5 * kRate);
  timebase.advance({.ticks = kThawed, .time = (10 + kFrozen) * kSecond});
  EXPECT_EQ(time_at(timebase, 5 * kRate + 4002), 10 * kSecond + 1000);
  EXPECT_EQ(time_at(timebase, kThawed - 4002), (10 + kFrozen) * kSecond - 1000);
}

TEST(Timebase, GoesOnFromItsSavedState) {
  Timebase original = ending_at(5 * kRate);
  original.advance({.ticks = 6 * kRate, .time = 11 * kSecond + 1000});
  format::ByteWriter out;
  original.save(out);
  format::ByteReader in(out.view());
  Timebase restored;
  restored.restore(in);
  for (uint64_t ticks = 4 * kRate; ticks < 8 * kRate; ticks += kRate / 3) {
    EXPECT_EQ(time_at(restored, ticks), time_at(original, ticks));
  }
}

}  // namespace
}  // namespace stepscope::journal
