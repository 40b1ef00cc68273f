// A run, reduced to what a comparison needs.
#pragma once

#include <array>
#include <map>

#include "read/run.hpp"

namespace stepscope::compare {

// Neighbouring steps are alike, so it is batches of them that count as samples.
inline constexpr size_t kBatches = 20;
using Batches = std::array<double, kBatches>;

double total(const Batches& batches);

// The steps of one name after their warm-up, summed over the ranks. Step i of n is in batch
// i * kBatches / n, so runs of one length have the same steps in the same batches.
struct LoopProfile {
  Batches steps{};
  Batches ns{};
  Batches device_ns{};  // the part that the host's cores have no say in
  Batches work{};
  std::string work_unit;
  bool work_was_found = false;

  // The first metric with "loss" in its name.
  std::string loss_name;
  Batches loss{};
  Batches losses{};  // how many were finite

  // Of the steps that have scopes.
  Batches scoped_steps{};
  Batches scoped_work{};
  std::map<std::string, Batches> self_ns;  // by path

  // Edits move lines and rename scripts, so lines go by their function and the one below.
  struct Lines {
    Batches ns{};
    std::map<std::string, double> by_line;
    std::string calls;
  };
  std::map<std::string, Lines> lines;

  // From the counters' intervals; all zero without them.
  Batches interval_ns{};
  Batches running_ns{};
  Batches run_queue_ns{};
  Batches reference_ns{};  // the time of the reference work, weighted by the intervals' lengths
  size_t ranks = 0;

  void merge(const LoopProfile& other);
};

struct Profile {
  std::map<std::string, LoopProfile> loops;
  std::map<std::string, double> peak_bytes;    // by source, of the rank with the most
  std::map<std::string, std::string> machine;  // what the first process ran on

  void merge(const Profile& other);
  // For steps that have recorded no work, and are known to do that much each.
  void give_work(const std::string& name, const std::string& unit, double amount);
};

// One for each attempt that the run shows.
std::vector<Profile> profile_attempts(const read::Run& run, const read::Selection& selection);

}  // namespace stepscope::compare
