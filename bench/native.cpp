// The C++ side of the benchmarks. `bench_native MODE RUN` prints one line of JSON.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <random>
#include <stepscope/stepscope.hpp>
#include <thread>
#include <vector>

#include "record/clock.hpp"
#include "timing.hpp"

namespace {

using namespace stepscope::bench;
using stepscope::record::read_cpu_counter;
using namespace std::chrono_literals;

const auto one_scope = [] { STEPSCOPE_SCOPE("scope"); };
const auto two_reads = [] {
  asm volatile("" : : "r"(read_cpu_counter()));
  asm volatile("" : : "r"(read_cpu_counter()));
};

Results scope_cost(const std::string& run) {
  constexpr int kRounds = 41;
  constexpr int kCount = 500'000;
  std::map<std::string, std::vector<double>> times;
  for (int round = 0; round < kRounds; ++round) {
    times["off"].push_back(ns_each(kCount, one_scope));
    times["empty"].push_back(ns_each(kCount, [] {}));
  }
  stepscope::start(run);
  for (int round = 0; round < kRounds; ++round) {
    times["clock"].push_back(ns_each(kCount, two_reads));
    times["on"].push_back(ns_each(kCount, one_scope));
    stepscope::flush();
  }
  Results results;
  for (const auto& [name, values] : times) results[name] = median(values);
  return results;
}

// Scopes a second, held to `rate` in slices of 100 µs.
double paced(double rate, int seconds) {
  const int slice = static_cast<int>(rate / 10'000);
  const auto start = Clock::now();
  for (int tick = 1; tick <= seconds * 10'000; ++tick) {
    ns_each(slice, one_scope);
    while (Clock::now() < start + tick * 100us) {
    }
  }
  return rate * seconds * 1e9 / ns_since(start);
}

Results sustained(const std::string& run) {
  stepscope::start(run);
  const double steady = paced(5.1e6, 5);
  std::this_thread::sleep_for(2s);
  return {{"steady", steady}, {"after_idling", paced(5.1e6, 1)}};
}

Results flat_out(const std::string& run) {
  stepscope::start(run);
  std::this_thread::sleep_for(1s);
  return {{"rate", 1e9 / ns_each(50'000'000, one_scope)}};
}

// A thread writes and syncs files of 256 MB beside the capture, while this one times each scope,
// and in turns with them nothing at all: the machine holds up any code now and then.
Results beside_a_checkpoint(const std::string& run) {
  stepscope::start(run);
  const std::string path = run + "/checkpoint";
  std::jthread saver([&](const std::stop_token& token) {
    const std::vector<char> block(8 << 20, 'w');
    while (!token.stop_requested()) {
      const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
      for (int i = 0; i < 32; ++i) {
        if (write(file, block.data(), block.size()) < 0) std::abort();
      }
      fsync(file);
      close(file);
    }
    unlink(path.c_str());
  });
  constexpr int kCount = 10'000'000;
  std::map<std::string, std::vector<float>> times{{"scope", std::vector<float>(kCount)},
                                                  {"clock", std::vector<float>(kCount)}};
  std::vector<float>& scopes = times["scope"];
  std::vector<float>& clocks = times["clock"];
  const auto start = Clock::now();
  for (size_t i = 0; i < kCount; ++i) {
    scopes[i] = static_cast<float>(ns_each(1, one_scope));
    clocks[i] = static_cast<float>(ns_each(1, two_reads));
    while (Clock::now() < start + i * 1us) {
    }
  }
  Results results;
  for (auto& [name, values] : times) {
    std::ranges::sort(values);
    results[name + "_p99.99"] = values[kCount - kCount / 10'000];
    results[name + "_max"] = values.back();
  }
  return results;
}

Results memory(const std::string& run) {
  const double before = resident_bytes();
  stepscope::start(run);
  paced(1e6, 1);
  const double after_one = resident_bytes();
  paced(1e6, 9);
  return {{"1M", after_one - before}, {"10M", resident_bytes() - before}};
}

// Steps of 10 nested scopes of uneven length.
template <bool WithMetrics, int Steps = 1'000'000>
Results long_run(const std::string& run) {
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto spin = [&] { ns_each(static_cast<int>(random() % 512), [] {}); };
  const std::array names{"loss", "accuracy", "lr", "grad_norm", "scale"};
  stepscope::start(run);
  for (int step = 0; step < Steps; ++step) {
    STEPSCOPE_STEP("train");
    for (const char* phase : {"forward", "backward"}) {
      STEPSCOPE_SCOPE(phase);
      for (const char* layer : {"embed", "attention", "mlp", "head"}) {
        STEPSCOPE_SCOPE(layer);
        spin();
      }
    }
    if (!WithMetrics) continue;
    for (const char* name : names) stepscope::metric(name, static_cast<double>(random()) / 7);
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, Results (*)(const std::string&)> modes{
      {"scope", scope_cost},
      {"sustained", sustained},
      {"flat-out", flat_out},
      {"checkpoint", beside_a_checkpoint},
      {"memory", memory},
      {"long-run", long_run<false>},
      {"long-run-metrics", long_run<true>},
      {"short-run-metrics", long_run<true, 10'000>}};
  if (argc != 3) throw std::invalid_argument("usage: bench_native MODE RUN");
  print(modes.at(argv[1])(argv[2]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
