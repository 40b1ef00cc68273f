#include "diagnose/growth.hpp"

#include <utility>

namespace stepscope::diagnose {
namespace {

// The bytes a step, if that level rose steadily while `growth` went on.
std::optional<double> overall_slope(const Loop& loop, const Points& points, const Growth& growth) {
  Times rows;
  Times bytes;
  for (const auto& [time, value] : points) {
    if (time < loop.steps[growth.first_row]->start || time > loop.steps.back()->end) continue;
    rows.push_back(static_cast<float>(loop.row_at(time)));
    bytes.push_back(static_cast<float>(value));
  }
  if (rows.size() < limit::kFewestOverall || std::abs(correlation(rows, bytes)) < limit::kGrowthFit)
    return std::nullopt;
  return fit_line(rows, bytes).slope;
}

}  // namespace

std::optional<Growth> find_growth(const Loop& loop, const Points& points) {
  if (loop.size() < limit::kFewestStepsForGrowth) return std::nullopt;
  trend::Floor floor;
  size_t last_segment = SIZE_MAX;
  for (const auto& [time, value] : points) {
    if (time < loop.steps.front()->start || time > loop.steps.back()->end) continue;
    const size_t row = loop.row_at(time);
    const size_t segment = row * limit::kSegments / loop.size();
    if (std::exchange(last_segment, segment) != segment) {
      floor.rows.emplace_back();
      floor.bytes.push_back(INFINITY);
    }
    if (value >= floor.bytes.back()) continue;
    floor.rows.back() = static_cast<float>(row);
    floor.bytes.back() = static_cast<float>(value);
  }
  return trend::find_growth(floor);
}

std::optional<double> last_of(const Points& points, int64_t until) {
  const auto after = std::ranges::upper_bound(points, until, {}, &Point::time);
  return after == points.begin() ? std::nullopt : std::optional(std::prev(after)->value);
}

Finding describe_growth(const Loop& loop, const Growth& growth, const std::string& source) {
  Finding finding{.kind = Kind::memory_growth,
                  .step_name = std::string(loop.name),
                  .steps = {{loop.steps[growth.first_row]->number, loop.steps.back()->number}}};
  finding.note("source", source);
  finding.note("bytes_per_step", growth.per_step);
  finding.note_whole("first_bytes", growth.from);
  finding.note_whole("bytes", growth.to);
  return finding;
}

void note_steps_left(Finding& finding, double steps) {
  finding.note_whole("steps_left", std::floor(std::clamp(steps, 0.0, limit::kMostStepsLeft)));
}

void note_steps_left_on_host(Finding& finding, const Loop& loop, const ProcessFacts& facts,
                             const Growth& growth) {
  const int64_t end = loop.steps.back()->end;
  // The sampler's last reading may be a second old.
  const auto steps_until_gone = [&](const Points& points, double sign, double most) {
    const auto after = std::ranges::upper_bound(points, end, {}, &Point::time);
    if (after == points.begin()) return double{INFINITY};
    const double slope =
        std::max(sign * overall_slope(loop, points, growth).value_or(0), growth.per_step);
    const auto since = static_cast<double>(loop.size() - 1 - loop.row_at(after[-1].time));
    return (most - sign * after[-1].value) / slope - since;
  };
  double steps = steps_until_gone(facts.counter("machine_memory_available_bytes"), -1, 0);
  if (const auto most = last_of(facts.counter("cgroup_memory_limit_bytes"), end)) {
    steps = std::min({steps, (*most - growth.to) / growth.per_step,
                      steps_until_gone(facts.counter("cgroup_memory_held_bytes"), 1, *most)});
  }
  if (std::isfinite(steps)) note_steps_left(finding, steps);
}

Suspects::Suspects(std::span<const format::Census> censuses, bool on_device)
    : on_device(on_device) {
  for (const format::Census& census : censuses) {
    for (const format::Holder& holder : census.growing) {
      auto known = std::ranges::find_if(
          all, [&](const Suspect& suspect) { return suspect.holder.name == holder.name; });
      // A walk that was cut short sees too little growth.
      if (known != all.end() && !census.complete) continue;
      if (known == all.end()) known = all.emplace(all.end());
      const format::Holder before = std::exchange(known->holder, holder);
      known->holder.growth.add(before.growth);
      known->holder.new_entries += before.new_entries;
      for (const auto& [name, count] : census.steps) known->steps[name] += count;
    }
  }
  // What gains parts goes before what is only larger than it was, as a batch may be.
  std::ranges::stable_sort(all, std::greater(), [&](const Suspect& suspect) {
    const format::Tally& growth = suspect.holder.growth;
    const bool gains_parts = suspect.holder.new_entries + growth.arrays + growth.graph_nodes > 0;
    return growth.bytes(on_device) * (gains_parts ? 1 : limit::kOtherHolder);
  });
}

void note_holder(Finding& finding, const Suspects& suspects, const Suspects::Suspect& suspect) {
  const format::Holder& holder = suspect.holder;
  finding.where = holder.where;
  finding.note("holder", holder.name);
  finding.note("holder_type", holder.type);
  finding.note_whole("holder_bytes", holder.size.bytes(suspects.on_device));
  if (holder.entries > 0) finding.note_whole("entries", holder.entries);
  if (holder.size.arrays > 0) finding.note_whole("arrays", holder.size.arrays);
  if (!holder.shape.empty()) finding.note("shape", holder.shape);
  if (!holder.example.empty()) finding.note("example", holder.example);
  std::string others;
  for (const Suspects::Suspect& other : suspects.all) {
    if (&other != &suspect && other.holder.new_entries > 0 &&
        other.holder.growth.bytes(suspects.on_device) >
            limit::kOtherHolder * holder.growth.bytes(suspects.on_device))
      others += (others.empty() ? "" : ", ") + other.holder.name;
  }
  if (!others.empty()) finding.note("other_holders", others);
}

}  // namespace stepscope::diagnose
