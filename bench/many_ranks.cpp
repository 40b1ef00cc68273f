// Generates the captures of a job that never ran: any number of ranks, each with 1,000 steps of
// 10 scopes and a metric, in chunks of 250 ms. Rank 7 waits 2 ms longer for its data.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>

#include "format/chunk_builder.hpp"

namespace {

using namespace stepscope::format;

constexpr int64_t kStart = 1'700'000'000'000'000'000;
constexpr int64_t kStepNs = 12'500'000;
constexpr int64_t kSteps = 1000;
constexpr int64_t kStepsInChunk = 20;
constexpr int64_t kSlowRank = 7;
constexpr std::array kScopes{"data", "embed",    "attention", "mlp",      "head",
                             "loss", "backward", "clip",      "optimizer"};

void add_step(ChunkBuilder& chunk, int64_t number, bool slow, std::minstd_rand& random) {
  const int64_t start = kStart + number * kStepNs;
  const int64_t end = start + kStepNs - 20'000 + static_cast<int64_t>(random() % 10'000);
  int64_t now = start;
  const auto add_scope = [&](const Site& named, int64_t until) {
    const uint32_t site = chunk.site(named);
    chunk.edges().begin(0, site, now += 1000);
    chunk.cover(now);
    chunk.edges().end(0, site, now = until);
  };
  for (const std::string_view name : kScopes) {
    const bool data = name == "data";
    add_scope(
        {.name = name, .cat = data ? name : ""},
        now + 950'000 + static_cast<int64_t>(random() % 100'000) + (data && slow ? 2'000'000 : 0));
  }
  add_scope({.name = "all_reduce", .cat = "collective"}, end - 1000);
  chunk.add_value({.series = chunk.series({.name = "loss"}),
                   .time = end - 1,
                   .value = 1e6 / static_cast<double>(random())});
  chunk.add_step(
      {.name = chunk.string("train"), .number = number, .start = start, .duration = end - start});
}

std::string capture_of(int64_t rank, int64_t ranks) {
  std::minstd_rand random(static_cast<uint32_t>(rank + 1));
  std::string bytes = encode_file_header({1});
  ChunkBuilder chunk;
  for (int64_t first = 0; first < kSteps; first += kStepsInChunk) {
    const auto scopes_before = static_cast<uint64_t>(first) * (kScopes.size() + 1);
    chunk.reset(kStart + first * kStepNs, 2 + scopes_before * edge::kIdStride);
    chunk.add_track({.id = 1, .thread = 1, .name = "MainThread", .has_steps = true});
    if (first == 0) {
      chunk.set_properties({{"attempt", "generated"},
                            {"role", "main"},
                            {"rank", std::to_string(rank)},
                            {"world_size", std::to_string(ranks)},
                            {"host", "node" + std::to_string(rank / 8)},
                            {"pid", std::to_string(100 + rank % 8)},
                            {"start_ns", std::to_string(kStart)}});
    }
    for (int64_t number = first; number < first + kStepsInChunk; ++number)
      add_step(chunk, number, rank == kSlowRank, random);
    if (first + kStepsInChunk == kSteps) chunk.set_ending({});
    const int64_t now = kStart + (first + kStepsInChunk) * kStepNs;
    bytes += chunk.finish(static_cast<uint64_t>(first / kStepsInChunk), {.now = now, .wall = now});
  }
  return bytes;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: many_ranks RANKS RUN");
  const int64_t ranks = std::stol(argv[1]);
  const std::filesystem::path run = argv[2];
  std::filesystem::create_directories(run);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    std::ofstream file(run / ("rank" + std::to_string(rank) + ".steps"), std::ios::binary);
    if (!(file << capture_of(rank, ranks) << std::flush))
      throw std::runtime_error("cannot write to " + run.string());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
