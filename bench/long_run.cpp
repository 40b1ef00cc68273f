// Generates the capture of one rank that never ran: steps of 10 scopes and 5 metrics, with the
// counters, the samples and the appends that the recorder would have made.
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>

#include "format/chunk_builder.hpp"

namespace {

using namespace stepscope::format;

constexpr int64_t kStart = 1'700'000'000'000'000'000;
constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kBetweenReadings = 25'000'000;
constexpr std::array kScopes{"data", "embed",    "attention", "mlp",       "head",
                             "loss", "backward", "clip",      "optimizer", "log"};
constexpr std::array kMetrics{"loss", "lr", "grad_norm", "accuracy", "scale"};
constexpr std::array kMostlyZero{"major_faults", "read_bytes", "write_bytes", "disk_read_bytes",
                                 "disk_write_bytes"};
constexpr std::array kSmall{"minor_faults", "voluntary_switches", "involuntary_switches",
                            "run_queue_ns", "system_cpu_ns"};
constexpr std::array kSampled{"process_rss_bytes", "machine_memory_used_bytes",
                              "machine_memory_available_bytes", "cgroup_memory_bytes"};
constexpr std::array kRates{"process_cpu_percent", "machine_cpu_percent", "machine_io_wait_percent",
                            "machine_steal_percent"};

class Rank {
 public:
  explicit Rank(const std::filesystem::path& path) : file_(path, std::ios::binary) {
    file_.exceptions(std::ios::failbit | std::ios::badbit);
    file_ << encode_file_header({1});
    begin_chunk();
    chunk_.set_properties({{"attempt", "generated"},
                           {"role", "main"},
                           {"host", "node0"},
                           {"pid", "100"},
                           {"start_ns", std::to_string(kStart)}});
  }

  void step(int64_t number, int64_t length) {
    const int64_t start = now_;
    for (const std::string_view name : kScopes) {
      const uint32_t site = chunk_.site({.name = name});
      chunk_.edges().begin(0, site, now_ += 1000 + noise(1000));
      chunk_.edges().end(0, site, now_ += length / 10 + noise(length / 500));
      next_id_ += edge::kIdStride;
    }
    for (const char* name : kMetrics) {
      now_ += 500;
      value(name, SeriesKind::metric, 1e9 / static_cast<double>(1 + random_()));
    }
    if (now_ - read_at_ >= kBetweenReadings) read_counters();
    now_ += 1;
    chunk_.add_step({.name = chunk_.string("train"),
                     .number = number,
                     .start = start,
                     .duration = now_ - start,
                     .gap = 0});
    if (now_ - stored_at_ >= kSecond) append();
  }

  void end() {
    file_ << chunk_.finish(sequence_++, {.now = now_, .wall = now_}) << chunk_.seal();
    begin_chunk();
    chunk_.set_ending({});
    file_ << chunk_.finish(sequence_++, {.now = now_, .wall = now_}) << std::flush;
  }

 private:
  int64_t noise(int64_t most) { return static_cast<int64_t>(random_()) % most; }

  void value(std::string_view name, SeriesKind kind, auto number) {
    chunk_.add_value({.series = chunk_.series({.name = name, .kind = kind}),
                      .time = now_,
                      .value = static_cast<double>(number)});
  }

  void read_counters() {
    const int64_t window = now_ - read_at_;
    read_at_ = now_;
    value("counter_window_ns", SeriesKind::change, window);
    for (const char* name : {"cpu_ns", "thread_cpu_ns"})
      value(name, SeriesKind::change, window - noise(100'000));
    for (const char* name : kSmall) value(name, SeriesKind::change, noise(20));
    for (const char* name : kMostlyZero) value(name, SeriesKind::change, 0);
    value("reference_work_ns", SeriesKind::level, 3000 + noise(50));
    value("rss_bytes", SeriesKind::level, (500'000 + noise(4)) * 4096);
  }

  void append() {
    for (const char* name : kSampled) value(name, SeriesKind::level, (500'000 + noise(100)) * 4096);
    for (const char* name : kRates)
      value(name, SeriesKind::level, static_cast<float>(noise(100)) / 70);
    stored_at_ = now_;
    file_ << chunk_.finish(sequence_++, {.now = now_, .wall = now_}, true);
    if (chunk_.goes_on()) return chunk_.go_on();
    file_ << chunk_.seal();
    begin_chunk();
  }

  void begin_chunk() {
    chunk_.reset(now_, next_id_);
    chunk_.add_track({.id = 1, .thread = 1, .name = "MainThread", .has_steps = true});
  }

  std::ofstream file_;
  ChunkBuilder chunk_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed)
  uint64_t sequence_ = 0;
  uint64_t next_id_ = 2;
  int64_t now_ = kStart;
  int64_t read_at_ = kStart;
  int64_t stored_at_ = kStart;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: long_run STEPS STEP_NS RUN");
  const std::filesystem::path run = argv[3];
  std::filesystem::create_directories(run);
  Rank rank(run / "rank0.steps");
  const int64_t steps = std::stol(argv[1]);
  const int64_t length = std::stol(argv[2]);
  for (int64_t number = 0; number < steps; ++number) rank.step(number, length);
  rank.end();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
