#pragma once

#include <array>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "analyze/distribution.hpp"
#include "read/rank_view.hpp"

namespace stepscope::analyze {

struct SlowStep {
  const read::Process* process = nullptr;
  int64_t number = 0;
  int64_t start = 0;
  int64_t duration = 0;
  int64_t wall = 0;  // which a report goes by; else its duration

  // What it spent the most time on, beyond a typical step. Only a report fills it in.
  std::string cause;
  int64_t cause_ns = 0;
};

// Of the steps after the warm-up. Only a report fills it in.
struct WallStats {
  Distribution times;
  double total = 0;
  std::array<double, 4> critical{};  // by model::Resource; all 0 if a device's work was not seen

  // Of the steps whose device's lag is known.
  double beside_device = 0;
  double least_busy = 0;
  double most_busy = 0;
  bool by_kernels = false;
  std::map<std::string, double> parts;  // by path

  std::map<std::string_view, double> work;  // by its name
  double steps_with_flops = 0;
  double ns_with_flops = 0;

  void merge(const WallStats& other);
};

// The finished steps of one name.
struct StepStats {
  static constexpr size_t kSlowest = 5;
  static constexpr size_t kTrendPoints = 64;

  std::vector<int64_t> durations;  // in no order
  Distribution many;               // takes their place once many ranks have too many
  int64_t total = 0;
  int64_t profiled = 0;  // how many an operator window slowed, which are not among the durations
  int64_t profiled_total = 0;
  int64_t with_scopes = 0;  // how many thinning has spared, and their time
  int64_t with_scopes_total = 0;
  int64_t gaps = 0;
  int64_t busy = 0;  // the time from step to step, summed over ranks
  int64_t last_end = 0;
  format::Range numbers;
  std::set<int64_t> ranks;
  std::vector<SlowStep> slowest;

  // Mean times of equally many steps each, in order, on the lowest rank of the last attempt.
  std::vector<int64_t> trend;
  std::pair<int64_t, int64_t> trend_source;

  WallStats wall;

  void merge(StepStats other);

  [[nodiscard]] int64_t count() const {
    return std::ssize(durations) + static_cast<int64_t>(many.count()) + profiled;
  }
  [[nodiscard]] int64_t mean() const { return (total - profiled_total) / (count() - profiled); }
  [[nodiscard]] Percentiles percentiles() const;

  // What all ranks together get done in a second.
  [[nodiscard]] double per_second(double amount) const;
  // The same after the warm-up, of `wall.work`.
  [[nodiscard]] double throughput(double amount) const;
};

void keep_slowest(std::vector<SlowStep>& steps);
std::vector<int64_t> trend_of(std::span<const int64_t> times);

using StepStatsByName = std::map<std::string_view, StepStats>;

StepStatsByName step_stats(const read::RankView& view);

}  // namespace stepscope::analyze
