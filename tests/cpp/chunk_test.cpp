#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "format/chunk_builder.hpp"
#include "format/edge_reader.hpp"
#include "format/stored_chunk.hpp"

namespace stepscope::format {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kBase = 1'700'000'000'000'000'000;

class Chunks : public testing::Test {
 protected:
  Chunks() {
    out.reset(kBase, 10);
    out.add_track({.id = 1, .thread = 1});
    out.add_track({5, TrackKind::task, 1, 3, 4242, "loop", true});
    out.site({.name = "plain"});
    out.site({"a\0b"sv, "data", R"({"n":1})", 2.5, 1e300});
  }

  std::string_view finish() {
    whole = out.finish(9, {kBase + 1000, kBase - 5, 77, 3, 4});
    return std::string_view(whole).substr(sizeof(ChunkHeader));
  }

  ChunkBuilder out;
  std::string whole;
};

struct ScopeCounter {
  using Frame = OpenScope;
  static void select(uint32_t /*track*/) {}
  static void enter(std::span<Frame> /*stack*/) {}
  void leave(std::span<Frame> /*stack*/, int64_t /*time*/, Exit /*exit*/) { ++count; }
  size_t count = 0;
};

size_t count_rows(const Chunk& chunk) {
  ScopeCounter rows;
  replay_scopes(chunk, true, rows);
  chunk.for_each_value([&](const Value&) { ++rows.count; });
  for (const RecordType type : {RecordType::steps, RecordType::open_steps})
    chunk.for_each_step(type, [&](const Step&) { ++rows.count; });
  return rows.count;
}

class Sequels : public Chunks {
 protected:
  Sequels() {
    for (int64_t number = 0; number < 20; ++number) {
      const int64_t start = kBase + number * 1000;
      const uint32_t site = out.site({.name = std::to_string(number % 3)});
      out.edges().begin(0, site, start + 1);
      out.edges().end(0, site, start + 500 + number);
      out.add_value(
          {0, out.series({.name = "loss"}), start + 600, 2048.0 * static_cast<double>(number)});
      out.add_step(
          {.name = out.string("train"), .number = number, .start = start, .duration = 900});
      out.add_open_step({.name = out.string("epoch"), .start = kBase, .duration = 1000});
      whole += out.finish(static_cast<uint64_t>(number), {.now = start + 999}, true);
      out.go_on();
    }
  }
};

TEST_F(Sequels, SumUpToWhatTheirSealSays) {
  const FoundChunk open = find_chunk(whole).value();
  const std::string all = whole + out.seal();
  for (const size_t guess : {size_t{0}, open.chunk.payload.size(), all.size() / 2}) {
    const FoundChunk sealed = find_chunk(all, guess).value();
    const auto sums = [](const ChunkHeader& own) {
      return std::tuple(own.flags, own.sequels, own.times, own.steps, own.step_count);
    };
    EXPECT_EQ(std::tuple(open.is_open, sealed.is_open, sealed.size),
              std::tuple(true, false, all.size()));
    EXPECT_EQ(sums(sealed.chunk.header), sums(open.chunk.header));
    EXPECT_TRUE(sealed.chunk.intact());
    EXPECT_EQ(count_rows(sealed.chunk.decode()), 61U);
    EXPECT_EQ(count_rows(sealed.chunk.before(5).decode()), 16U);
  }
  open.chunk.decode().for_each_step(RecordType::open_steps,
                                    [](const Step& step) { EXPECT_EQ(step.duration, 20'000); });
}

TEST_F(Sequels, AreRefusedOrReadWhateverTheirBytes) {
  const size_t first = sizeof(ChunkHeader) + find_chunk(whole).value().chunk.header.payload_size;
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
  size_t refused = 0;
  constexpr size_t kTrials = 20'000;
  for (size_t trial = 0; trial < kTrials; ++trial) {
    std::string bytes = whole;
    for (size_t left = 1 + trial % 3; left > 0; --left)
      bytes[random() % bytes.size()] = static_cast<char>(random() % (trial % 2 == 0 ? 256 : 64));
    const std::string_view all = bytes;
    try {
      count_rows(Chunk(all.substr(0, first).substr(sizeof(ChunkHeader)), 0, all.substr(first)));
    } catch (const FormatError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, kTrials / 4);
  EXPECT_LT(refused, kTrials);
}

TEST_F(Chunks, KeepStatusTablesAndEnding) {
  const Properties properties{{"host", "node3"}, {"", std::string("a\0b"sv)}};
  out.set_properties(properties);
  out.set_ending({.state = EndState::exception, .exit_code = 0, .message = "boom"});
  out.add_event({1, kBase - 7, "saved", "{}"});
  const Chunk in(finish());

  const auto [now, wall, monotonic, dropped, shortened] = in.status;
  EXPECT_EQ(std::tuple(now, wall, monotonic, dropped, shortened),
            std::tuple(kBase + 1000, kBase - 5, 77, 3U, 4U));
  const auto [id, kind, thread, inherits, tid, label, has_steps] = in.tracks.at(1);
  EXPECT_EQ(std::tuple(id, kind, thread, inherits, tid, label, has_steps),
            std::tuple(5U, TrackKind::task, 1U, 3U, 4242U, "loop"sv, true));
  const auto [name, cat, args, flops, bytes] = in.sites.at(1);
  EXPECT_EQ(std::tuple(name, cat, args, flops, bytes),
            std::tuple("a\0b"sv, "data"sv, R"({"n":1})"sv, 2.5, 1e300));
  const Event event = in.events().at(0);
  EXPECT_EQ(std::tuple(event.track, event.time, event.name, event.args),
            std::tuple(1U, kBase - 7, "saved"sv, "{}"sv));
  EXPECT_EQ(in.properties(), properties);
  const Ending ending = in.ending().value();
  EXPECT_EQ(ending.state, EndState::exception);
  EXPECT_EQ(ending.signal, std::nullopt);
  EXPECT_EQ(ending.exit_code, 0);
  EXPECT_EQ(ending.message, "boom");
}

TEST_F(Chunks, KeepStepsAndSumThemUpInTheHeader) {
  const auto fields = [](const Step& s) {
    return std::tuple(s.track, s.name, s.unfinished, s.marked, s.number, s.start, s.duration,
                      s.gap);
  };
  const std::array<Step, 3> steps{
      {{1, out.string("train"), false, true, kHighest, kBase - 50, 60, 0},
       {0, out.string("eval"), true, false, kLowest, kBase, 2000, kUnknown},
       {0, out.string("train"), true, false, 3, kBase + 900, 100, 12}}};
  out.add_step(steps[0]);
  out.add_step(steps[1]);
  out.add_open_step(steps[2]);
  const Chunk in(finish());
  size_t seen = 0;
  for (const RecordType type : {RecordType::steps, RecordType::open_steps}) {
    in.for_each_step(type,
                     [&](const Step& step) { EXPECT_EQ(fields(step), fields(steps.at(seen++))); });
  }
  EXPECT_EQ(seen, steps.size());

  const ChunkHeader header = decode_chunk_header(whole).value();
  EXPECT_EQ(header.sequence, 9U);
  EXPECT_EQ(header.step_count, 2U);
  EXPECT_EQ(header.steps, Range::all());
  EXPECT_EQ(header.times, (Range{kBase - 50, kBase + 2000}));
}

TEST_F(Chunks, KeepSpans) {
  const auto fields = [](const Span& s) {
    return std::tuple(s.track, s.scope.site, s.scope.id, s.scope.start, s.scope.child_ns,
                      s.unclosed, s.detached, s.parent_id, s.depth, s.duration);
  };
  const Span closed{1, {1, 8, kBase - 9, 4}, false, true, 6, 2, 30};
  const Span open{0, {0, 3, kBase + 1, 0}, true, false, 0, 0, 999};
  out.add_span(closed);
  out.add_open_span(open);
  const Chunk in(finish());
  EXPECT_EQ(fields(in.spans(RecordType::spans).at(0)), fields(closed));
  EXPECT_EQ(fields(in.spans(RecordType::open_spans).at(0)), fields(open));
}

TEST_F(Chunks, KeepValuesToTheBitAndSkipUnknownKinds) {
  const Series series{"loss", "nats", SeriesKind::summed_metric};
  const std::vector<double> values{0,      -0.0,  -3,     0.5,       0.1,         0x1p48 + 1,
                                   0x1p63, 1e300, 5e-324, -HUGE_VAL, std::nan("")};
  out.add_value({0, out.series({.kind = SeriesKind::unknown}), kBase, 1});
  for (uint32_t i = 0; i < values.size(); ++i)
    out.add_value({i / 2 % 2, out.series(series), kBase - i, values[i]});
  const Chunk in(finish());
  uint32_t i = 0;
  in.for_each_value([&](const Value& value) {
    EXPECT_EQ(std::bit_cast<uint64_t>(value.value), std::bit_cast<uint64_t>(values.at(i)));
    EXPECT_EQ(std::tuple(value.track, value.time), std::tuple(i / 2 % 2, kBase - i));
    EXPECT_EQ(in.series.at(value.series), series);
    ++i;
  });
  EXPECT_EQ(i, values.size());
}

struct ScopeLog {
  using Frame = OpenScope;
  // Track, site, id, start, end, time in children, exit.
  using Row = std::tuple<uint32_t, uint32_t, uint64_t, int64_t, int64_t, int64_t, Exit>;

  void select(uint32_t selected) { track = selected; }
  static void enter(std::span<Frame> /*stack*/) {}
  void leave(std::span<Frame> stack, int64_t time, Exit exit) {
    const Frame& top = stack.back();
    rows.emplace_back(track, top.site, top.id, top.start - kBase, time - kBase, top.child_ns, exit);
  }

  uint32_t track = 0;
  std::vector<Row> rows;
};

TEST_F(Chunks, KeepEdgesAcrossTracks) {
  constexpr int64_t kLate = int64_t{1} << 55;
  std::vector<ScopeLog::Row> expected;
  out.add_open_scope(0, {.site = 1, .id = 4, .start = kBase - 100, .child_ns = 7});
  for (int64_t i = 0; i < 5; ++i) {
    out.edges().begin(0, 0, kBase + 10 * i);
    out.edges().end(0, 0, kBase + 11 * i);
    expected.emplace_back(0, 0, 10 + 2 * i, 10 * i, 11 * i, 0, Exit::closed);
  }
  out.edges().begin(1, 1, kBase - 20);
  out.edges().begin(1, 0, kBase - 20);
  out.edges().end(0, 1, kBase + kLate);
  out.edges().detach(1, kBase + 5);
  expected.insert(expected.end(), {{0, 1, 4, -100, kLate, 17, Exit::closed},
                                   {1, 0, 22, -20, 5, 0, Exit::detached},
                                   {1, 1, 20, -20, 1000, 25, Exit::never_closed}});
  ScopeLog log;
  replay_scopes(Chunk(finish()), true, log);
  EXPECT_EQ(log.rows, expected);
}

TEST_F(Chunks, SkipUnknownRecordsAndTrailingBytes) {
  out.add_event({1, kBase, "saved", ""});
  out.set_ending({.message = "bye"});
  ByteWriter grown;
  for (ByteReader records(finish()); records.remaining() > 0;) {
    const uint64_t type = records.uint();
    grown.uint(type);
    grown.bytes(std::string(records.bytes()) + "\xff\xff");
    grown.uint(type * kRecordTypes);
    grown.bytes("from a later release");
  }
  const Chunk in(grown.view());
  EXPECT_EQ(in.status.shortened, 4U);
  EXPECT_EQ(in.sites.size(), 2U);
  EXPECT_EQ(in.events().at(0).name, "saved");
  EXPECT_EQ(in.ending().value().message, "bye");
}

}  // namespace
}  // namespace stepscope::format
