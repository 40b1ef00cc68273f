// Memory that is still growing when the run ends, and what holds it.
#include "diagnose/detectors.hpp"
#include "diagnose/growth.hpp"
#include "read/censuses.hpp"

namespace stepscope::diagnose {
namespace {

using Suspect = Suspects::Suspect;

// A compiler keeps what it has made, which is the `compile` finding's business.
Points without_compiling(const Loop& loop, Points points) {
  std::vector<size_t> compiling;
  for (const Column& column : loop.columns) {
    for (size_t row = 0; column.role == Role::compile && row < loop.size(); ++row) {
      if (column.ns[row] > 0) compiling.push_back(row);
    }
  }
  if (compiling.empty()) return points;
  std::ranges::sort(compiling);
  struct Stretch {
    double rows;
    double rise;
    bool compiles;
  };
  std::vector<Stretch> stretches;
  Stretch others{};
  for (size_t index = 1; index < points.size(); ++index) {
    const size_t from = loop.row_at(points[index - 1].time);
    const size_t until = loop.row_at(points[index].time);
    const auto next = std::ranges::upper_bound(compiling, from);
    const Stretch stretch{static_cast<double>(until - from),
                          points[index].value - points[index - 1].value,
                          next != compiling.end() && *next <= until};
    stretches.push_back(stretch);
    if (stretch.compiles || points[index - 1].time < loop.steps.front()->start) continue;
    others.rows += stretch.rows;
    others.rise += stretch.rise;
  }
  const double per_row = std::max(others.rise, 0.0) / std::max(others.rows, 1.0);
  // From the end, so that the last level stays true.
  for (size_t index = stretches.size(); index-- > 0;) {
    const auto [rows, rise, compiles] = stretches[index];
    points[index].value =
        points[index + 1].value - (compiles ? std::min(rise, per_row * rows) : rise);
  }
  return points;
}

// Such a counter is read only when resident memory has moved, and holds until then.
Points at_every_reading(const ProcessFacts& facts, std::string_view counter) {
  const Points& own = facts.counter(counter);
  Points all = own;
  for (const Point& point : facts.counter("rss_bytes")) {
    if (const auto level = last_of(own, point.time)) all.push_back({point.time, *level});
  }
  std::ranges::stable_sort(all, {}, &Point::time);
  return all;
}

double steps_between(const Loop& loop, int64_t from, int64_t until) {
  const auto ended_by = [&](int64_t time) {
    return std::ranges::upper_bound(loop.steps, time, {}, &read::Step::end);
  };
  return static_cast<double>(ended_by(until) - ended_by(from));
}

class LeakFinder {
 public:
  LeakFinder(const RankFacts& rank, const Loop& loop, Findings& findings)
      : rank_(rank),
        loop_(loop),
        facts_(rank.processes.at(loop.process)),
        end_(loop.steps.back()->end),
        findings_(findings) {}

  void find_on_host() {
    const bool is_split = !facts_.counter("held_bytes").empty();
    const Points held =
        is_split ? at_every_reading(facts_, "held_bytes") : facts_.counter("rss_bytes");
    const auto growth = find_growth(loop_, without_compiling(loop_, held));
    const auto spare =
        is_split ? find_growth(loop_, at_every_reading(facts_, "heap_free_bytes")) : std::nullopt;
    if (spare && spare->size() >= limit::kLeastFragmented &&
        (!growth || growth->per_step < limit::kOtherHolder * spare->per_step)) {
      report_heap(*spare);
    } else if (growth) {
      Growth whole = *growth;
      whole.per_step += spare ? spare->per_step : 0;
      Finding finding = describe_growth(loop_, *growth, "host");
      note_steps_left_on_host(finding, loop_, facts_, whole);
      explain(std::move(finding), *growth, facts_.counter("held_bytes"), false);
    }
  }

  void find_on_device(const std::string& device, const Points& allocated) {
    const Points& reserved = facts_.counter(device + "_reserved_bytes");
    const double used = last_of(allocated, end_).value_or(0);
    const double spare = last_of(reserved, end_).value_or(used) - used;
    const auto growth = find_growth(loop_, allocated);
    const auto any = growth ? growth : find_growth(loop_, reserved);
    if (!any) return;
    Finding finding = describe_growth(loop_, *any, device);
    const std::string gpu =
        "gpu" + device.substr(std::min(device.find_first_of("0123456789"), device.size()));
    const auto total = last_of(facts_.counter(gpu + "_memory_total_bytes"), end_);
    const auto taken = last_of(facts_.counter(gpu + "_memory_used_bytes"), end_);
    // The allocator can also use what it has reserved.
    if (total && taken)
      note_steps_left(finding, (*total - *taken + (growth ? spare : 0)) / any->per_step);
    if (growth) {
      explain(std::move(finding), *growth, allocated, true);
      return;
    }
    finding.note("cause", "fragmentation");
    finding.note_whole("allocated_bytes", used);
    finding.note_whole("fragmented_bytes", spare);
    findings_.push_back(std::move(finding));
  }

 private:
  [[nodiscard]] bool only_fills_pages(const Growth& growth) const {
    const Points& mapped = facts_.counter("mapped_bytes");
    if (mapped.empty()) return false;
    const double first =
        last_of(mapped, loop_.steps[growth.first_row]->end).value_or(mapped.front().value);
    return last_of(mapped, end_).value_or(first) - first < limit::kMappedPart * growth.size();
  }

  // Small arrays that stay pin the large freed blocks between them.
  void report_heap(const Growth& growth) {
    Finding& finding = findings_.emplace_back(describe_growth(loop_, growth, "host"));
    finding.note("cause", "heap_fragmentation");
    note_steps_left_on_host(finding, loop_, facts_, growth);
    const Suspects suspects(read::censuses_of(*loop_.process), false);
    const auto pin = std::ranges::find_if(
        suspects.all, [](const Suspect& suspect) { return suspect.holder.growth.arrays > 0; });
    if (pin != suspects.all.end()) note_holder(finding, suspects, *pin);
  }

  [[nodiscard]] double main_steps_in(const std::map<std::string, double>& steps) const {
    const auto found = steps.find(std::string(loop_.name));
    return found != steps.end() ? found->second : 0;
  }

  // The one loop whose steps each add equally many entries, or else that in which the level rises.
  [[nodiscard]] const Loop& loop_that_adds(const Suspect* suspect, const Points& levels) const {
    std::vector<const Loop*> even;
    std::map<const Loop*, double> rises;
    std::vector<const Loop*> loops;
    for (const Loop& own : rank_.loops) {
      if (own.process == loop_.process && own.size() > 0) loops.push_back(&own);
    }
    for (const Loop* own : loops) {
      if (suspect == nullptr) break;
      const auto steps = suspect->steps.find(std::string(own->name));
      if (steps == suspect->steps.end() || steps->second == 0) continue;
      const double each = suspect->holder.new_entries / steps->second;
      if (each > 0.5 && std::abs(each - std::round(each)) <= limit::kWholeEntries)
        even.push_back(own);
    }
    if (even.size() == 1) return *even.front();
    const Points& pauses = facts_.counter(format::kOwnPause);
    const int64_t from = pauses.empty() ? loop_.steps.front()->end : pauses.front().time;
    for (size_t index = 1; index < levels.size(); ++index) {
      const auto has_steps = [&](const Loop* own) {
        return steps_between(*own, levels[index - 1].time, levels[index].time) > 0;
      };
      if (levels[index - 1].time >= from && std::ranges::count_if(loops, has_steps) == 1)
        rises[*std::ranges::find_if(loops, has_steps)] +=
            levels[index].value - levels[index - 1].value;
    }
    const auto most =
        std::ranges::max_element(rises, {}, [](const auto& own) { return own.second; });
    const bool fits = most != rises.end() && most->second > 0 &&
                      (even.empty() || std::ranges::count(even, most->first) > 0);
    return fits ? *most->first : loop_;
  }

  void move_to(const Loop& own, const Growth& growth, Finding& finding) const {
    if (own.name == loop_.name) return;
    const int64_t from = loop_.steps[growth.first_row]->start;
    const double ratio = std::max(steps_between(own, from, format::kHighest), 1.0) /
                         static_cast<double>(loop_.size() - growth.first_row);
    finding.step_name = own.name;
    finding.steps = {{own.steps[own.row_at(from)]->number, own.steps.back()->number}};
    finding.note("bytes_per_step", growth.per_step / ratio);
    if (finding.has("steps_left")) note_steps_left(finding, finding.number("steps_left") * ratio);
  }

  void explain(Finding finding, const Growth& growth, const Points& levels, bool on_device) {
    const std::vector<format::Census> censuses = read::censuses_of(*loop_.process);
    const Suspects suspects(censuses, on_device);
    const auto part_of = [&](const Suspect& suspect) {
      return suspect.holder.growth.bytes(on_device) /
             (growth.per_step * std::max(main_steps_in(suspect.steps), 1.0));
    };
    // Nobody knows the size of a graph's node or of an extension's object.
    auto found = std::ranges::find_if(
        suspects.all, [&](const Suspect& own) { return part_of(own) >= limit::kHolderPart; });
    const bool is_measured = found != suspects.all.end();
    if (!is_measured && !on_device) {
      found = std::ranges::find_if(suspects.all, [](const Suspect& own) {
        return own.holder.new_entries > 0 &&
               own.holder.growth.foreign >= own.holder.new_entries / 2;
      });
    }
    const Suspect* suspect = found != suspects.all.end() ? &*found : nullptr;
    move_to(loop_that_adds(suspect, levels), growth, finding);
    if (suspect == nullptr) {
      if (!on_device && only_fills_pages(growth)) return;
      finding.note("cause", cause_without_holder(censuses));
      finding.explained = finding.text("cause") != "leak";
    } else if (!note_cause(finding, *suspect, on_device, is_measured ? part_of(*suspect) : 0)) {
      return;
    } else {
      note_holder(finding, suspects, *suspect);
    }
    findings_.push_back(std::move(finding));
  }

  // False for a cache that will be full before the memory is.
  static bool note_cause(Finding& finding, const Suspect& suspect, bool on_device, double part) {
    const format::Holder& holder = suspect.holder;
    const auto own_steps = suspect.steps.find(finding.step_name);
    const double steps = std::max(own_steps != suspect.steps.end() ? own_steps->second : 0, 1.0);
    if (holder.most_entries > 0 && holder.new_entries > 0 &&
        (!finding.has("steps_left") || (holder.most_entries - holder.entries) * steps <
                                           holder.new_entries * finding.number("steps_left")))
      return false;
    const format::Tally& growth = holder.growth;
    const bool has_graphs = growth.graph_nodes >= steps / 2;
    // A sample of a long list cannot tell how many of its views share one array.
    const bool may_share = holder.shape.starts_with("view of") && growth.arrays >= 2 * steps;
    if (part > 0 && part < limit::kMostOverCounted && (on_device || !has_graphs) && !may_share)
      finding.note("bytes_per_step", growth.bytes(on_device) / steps);
    if (holder.new_entries > 0) finding.note("entries_per_step", holder.new_entries / steps);
    if (growth.arrays > 0) finding.note("arrays_per_step", growth.arrays / steps);
    if (has_graphs) finding.note("graph_nodes_per_step", growth.graph_nodes / steps);
    const bool is_cache = holder.type.ends_with("dict") || holder.type.ends_with("Dict") ||
                          holder.type == "_lru_cache_wrapper";
    finding.note("cause", part == 0                             ? "foreign_objects_kept"
                          : has_graphs                          ? "graph_kept"
                          : holder.name.ends_with("_hooks")     ? "hooks_kept"
                          : holder.shape.starts_with("view of") ? "views_kept"
                          : is_cache && holder.new_entries > 0  ? "unbounded_cache"
                          : growth.arrays > 0 && on_device      ? "device_arrays_kept"
                          : growth.arrays > 0                   ? "arrays_kept"
                          : holder.new_entries == 0 && holder.size.arrays > 0 ? "array_grows"
                                                                              : "objects_kept");
    return true;
  }

  [[nodiscard]] const char* cause_without_holder(std::span<const format::Census> censuses) const {
    if (censuses.size() < 2) return "leak";
    const format::Census& last = censuses.back();
    if (static_cast<double>(last.uncollected) >
        limit::kLeastUncollected * std::max(main_steps_in(last.steps), 1.0))
      return "uncollected_cycles";
    return censuses[0].complete && censuses[1].complete ? "native_memory" : "leak";
  }

  const RankFacts& rank_;
  const Loop& loop_;
  const ProcessFacts& facts_;
  int64_t end_;
  Findings& findings_;
};

}  // namespace

void find_memory_growth(const RankFacts& rank, const Loop& loop, Findings& findings) {
  constexpr std::string_view kSuffix = "_allocated_bytes";
  LeakFinder finder(rank, loop, findings);
  finder.find_on_host();
  for (const auto& [name, allocated] : rank.processes.at(loop.process).counters) {
    if (name.ends_with(kSuffix))
      finder.find_on_device(std::string(name.substr(0, name.size() - kSuffix.size())), allocated);
  }
}

}  // namespace stepscope::diagnose
