#include "analyze/summary.hpp"
#include "format/crc32c.hpp"
#include "support.hpp"

namespace stepscope::test {
namespace {

// Chunk n holds step n.
class Damage : public RunTest {
 protected:
  static constexpr size_t kChunks = 3;

  Damage() {
    Script script;
    script.begin("epoch", 0);
    for (int64_t i = 0; i < int64_t{kChunks}; ++i) {
      if (i > 0) script.end_chunk(100 * i);
      script.scope("work", 100 * i + 20, 100 * i + 50);
      script.metric("loss", 0.5, 100 * i + 60);
      script.step("train", i, 100 * i + 10, 100 * i + 90);
    }
    script.end(295);
    whole = script.finish(300);
    ends = script.chunk_ends;
  }

  [[nodiscard]] size_t chunk_at(size_t offset) const {
    return static_cast<size_t>(std::ranges::upper_bound(ends, offset) - ends.begin());
  }

  void expect_steps(const Numbers& expected, bool warns) const {
    const read::Run run = open();
    EXPECT_EQ(numbers(tables::steps_table(run, {}), "step"), expected);
    EXPECT_EQ(analyze::summarize(run, {}).tree.at(0).total, 30 * std::ssize(expected));
    EXPECT_EQ(!run.warnings().empty(), warns);
  }

  std::string whole;
  std::vector<size_t> ends;
};

TEST_F(Damage, ACutAtAnyByteKeepsTheWholeChunks) {
  for (size_t size = 0; size <= whole.size() && !HasFailure(); ++size) {
    SCOPED_TRACE(size);
    save(whole.substr(0, size));
    if (const size_t kept = chunk_at(size); kept == 0) {
      EXPECT_THROW(static_cast<void>(open()), base::ReadError);
    } else {
      expect_steps(first_numbers(kept), size != ends[kept - 1]);
    }
  }
}

TEST_F(Damage, AFlippedBitCostsOneChunkAndIsReported) {
  for (size_t at = 0; at < whole.size() && !HasFailure(); ++at) {
    SCOPED_TRACE(at);
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << (at % 8)));
    save(damaged);
    Numbers expected = first_numbers(kChunks);
    if (at >= sizeof(format::FileHeader)) std::erase(expected, static_cast<int64_t>(chunk_at(at)));
    expect_steps(expected, true);
  }
}

TEST_F(Damage, MissingBytesCostOnlyTheirChunk) {
  save(std::string(whole).erase(ends[1] - 20, 10));
  expect_steps({0, 2}, true);
  save(std::string(whole).erase(ends[0], ends[1] - ends[0]));
  expect_steps({0, 2}, true);
}

using Holes = RunTest;

// The epoch and its step 0 are open as a chunk is lost, and step 0 ends in that chunk.
TEST_F(Holes, AValueOfALostStepGoesToNoOther) {
  for (const bool epoch_survives : {true, false}) {
    Script script;
    script.metric("loss", 1, 20);
    script.step("train", 7, 10, 30);
    script.metric("loss", 2, 50);
    script.open_step("epoch", 0, 5, 100);
    script.open_step("train", 8, 40, 100);
    script.end_chunk(100);
    script.step("train", 8, 40, 150);
    if (!epoch_survives) script.step("epoch", 0, 5, 160);
    script.end_chunk(200);
    script.metric("loss", 3, 210);
    if (epoch_survives) script.step("epoch", 0, 5, 250);
    std::string capture = script.finish(300);
    capture[script.chunk_ends[1] - 1] ^= 1;
    save(capture);
    EXPECT_EQ(lines(metrics(), {"step_name", "value"}),
              (Lines{"train 1", "- 2", epoch_survives ? "epoch 3" : "- 3"}));
  }
}

TEST_F(Damage, ForeignAndNewerFilesAreRefused) {
  save(std::string(500, 'x'));
  EXPECT_THROW(static_cast<void>(open()), base::ReadError);

  format::ByteWriter newer;
  newer.raw(whole.substr(0, 28).replace(8, 1, 1, format::kVersion + 1));
  newer.fixed(format::crc32c(newer.view()));
  newer.raw(whole.substr(sizeof(format::FileHeader)));
  save(newer.view());
  EXPECT_THROW(static_cast<void>(open()), base::ReadError);
}

}  // namespace
}  // namespace stepscope::test
