// What the findings of growing memory share.
#pragma once

#include "diagnose/finding.hpp"
#include "format/census.hpp"
#include "trend/growth.hpp"

namespace stepscope::diagnose {

using trend::Growth;

std::optional<Growth> find_growth(const Loop& loop, const Points& points);
std::optional<double> last_of(const Points& points, int64_t until);

Finding describe_growth(const Loop& loop, const Growth& growth, const std::string& source);
void note_steps_left(Finding& finding, double steps);

// Until the cgroup or the machine is full, by all the processes in it. `growth` is the known part.
void note_steps_left_on_host(Finding& finding, const Loop& loop, const ProcessFacts& facts,
                             const Growth& growth);

// What grew from census to census, summed by name.
struct Suspects {
  Suspects(std::span<const format::Census> censuses, bool on_device);

  struct Suspect {
    format::Holder holder;  // as last seen, with all its growth
    std::map<std::string, double> steps;
  };
  std::vector<Suspect> all;  // the most growth first
  bool on_device;
};

void note_holder(Finding& finding, const Suspects& suspects, const Suspects::Suspect& suspect);

}  // namespace stepscope::diagnose
