#include "compare/comparison.hpp"

#include <cmath>
#include <ranges>
#include <set>

#include "base/say.hpp"

namespace stepscope::compare {
namespace {

using Side = std::vector<const LoopProfile*>;

// Less than this is within what the readings of one machine scatter by.
constexpr double kLeastMachineChange = 0.02;
constexpr double kLeastChangeOfBatch = 0.02;

Side side_of(std::span<const Profile> runs, const std::string& name) {
  Side side;
  for (const Profile& run : runs) side.push_back(&run.loops.at(name));
  return side;
}

template <class Get>
Change change_of(const Side& a, const Side& b, const Get& get) {
  std::array<std::vector<Ratio>, 2> ratios;
  for (const LoopProfile* run : a) ratios[0].push_back(get(*run));
  for (const LoopProfile* run : b) ratios[1].push_back(get(*run));
  return change_between(ratios[0], ratios[1]);
}

std::set<std::string> names_in_all(std::span<const Profile> runs) {
  std::set<std::string> names;
  for (const auto& [name, loop] : runs.front().loops) {
    if (std::ranges::all_of(runs, [&](const Profile& run) { return run.loops.contains(name); })) {
      names.insert(name);
    }
  }
  return names;
}

std::string listed(const std::vector<std::string>& names) {
  std::string text;
  for (size_t index = 0; index < std::min<size_t>(names.size(), 4); ++index) {
    text += (index > 0 ? ", " : "") + names[index];
  }
  return names.empty() ? "none" : text;
}

Verdict judge(const Change& change, double threshold) {
  if (!change.margin) return Verdict::inconclusive;
  const double allowed = threshold * change.a;
  if (change.is_clear() && change.difference() > allowed) return Verdict::regressed;
  if (change.is_clear() && change.difference() < -allowed) return Verdict::improved;
  return change.difference() + *change.margin <= allowed ? Verdict::same : Verdict::inconclusive;
}

std::string common_unit(const Side& a, const Side& b) {
  const auto has_it = [&](const LoopProfile* run) {
    return run->work_unit == a.front()->work_unit && total(run->work) > 0;
  };
  if (!std::ranges::all_of(a, has_it) || !std::ranges::all_of(b, has_it)) return "";
  // With equal batches, the time of a step says the same and is what users know.
  const Change work =
      change_of(a, b, [](const LoopProfile& run) { return Ratio{run.work, run.steps}; });
  const bool alike = std::abs(work.b / work.a - 1) < kLeastChangeOfBatch;
  return a.front()->work_was_found && alike ? "" : a.front()->work_unit;
}

void add_scopes(const Side& a, const Side& b, LoopComparison& loop) {
  std::set<std::string> paths;
  for (const Side* side : {&a, &b}) {
    for (const LoopProfile* run : *side) {
      if (total(run->scoped_steps) == 0) return;
      for (const auto& [path, times] : run->self_ns) paths.insert(path);
    }
  }
  for (const std::string& path : paths) {
    const Change change = change_of(a, b, [&](const LoopProfile& run) {
      const auto times = run.self_ns.find(path);
      return Ratio{times != run.self_ns.end() ? times->second : Batches{},
                   loop.unit.empty() ? run.scoped_steps : run.scoped_work};
    });
    if (change.a > 0 || change.b > 0) loop.scopes.push_back({path, change});
  }
  const double direction = loop.ns.difference() < 0 ? -1 : 1;
  std::ranges::stable_sort(loop.scopes, std::greater(), [](const LoopComparison::Scope& scope) {
    return std::abs(scope.self_ns.difference());
  });
  const auto first = std::ranges::find_if(loop.scopes, [&](const LoopComparison::Scope& scope) {
    return direction * scope.self_ns.difference() > 0;
  });
  if (loop.ns.is_clear() && first != loop.scopes.end() && first->self_ns.is_clear() &&
      first->self_ns.difference() / loop.ns.difference() >= 0.5) {
    loop.cause = static_cast<size_t>(first - loop.scopes.begin());
  }
}

// Of a function's lines, the one that has changed the most in that direction.
std::string changed_line(const Side& a, const Side& b, const std::string& key, bool rose) {
  std::map<std::string_view, std::pair<double, std::string_view>> by_number;
  for (const Side* side : {rose ? &a : &b, rose ? &b : &a}) {
    double steps = 0;
    for (const LoopProfile* run : *side) steps += total(run->scoped_steps);
    const double sign = (side == &b) == rose ? 1 : -1;
    for (const LoopProfile* run : *side) {
      if (!run->lines.contains(key)) continue;
      for (const auto& [where, ns] : run->lines.at(key).by_line) {
        auto& [change, spelled] = by_number[std::string_view(where).substr(where.rfind(':') + 1)];
        change += sign * ns / std::max(steps, 1.0);
        if (side == &b || spelled.empty()) spelled = where;
      }
    }
  }
  return std::string(std::ranges::max(by_number | std::views::values).second);
}

void add_lines(const Side& a, const Side& b, LoopComparison& loop) {
  constexpr size_t kMostLines = 50;
  constexpr double kLeastLine = 0.002;  // of a step
  std::map<std::string, const LoopProfile::Lines*> all;
  for (const Side* side : {&a, &b}) {
    for (const LoopProfile* run : *side) {
      if (run->lines.empty()) return;
      for (const auto& [key, lines] : run->lines) all[key] = &lines;
    }
  }
  for (const auto& [key, lines] : all) {
    const auto times = [&, &name = key](const LoopProfile& run) {
      const auto own = run.lines.find(name);
      Ratio ratio{own != run.lines.end() ? own->second.ns : Batches{},
                  loop.unit.empty() ? run.scoped_steps : run.scoped_work};
      // A sum of samples lands in one batch by chance, so several runs tell its scatter better.
      return a.size() > 1 && b.size() > 1 ? Ratio{{total(ratio.amounts)}, {total(ratio.counts)}}
                                          : ratio;
    };
    const Change change = change_of(a, b, times);
    if (std::max(change.a, change.b) >= kLeastLine * loop.ns.a)
      loop.lines.push_back(
          {changed_line(a, b, key, change.difference() >= 0), lines->calls, change});
  }
  std::ranges::stable_sort(loop.lines, std::greater(), [](const LoopComparison::Line& line) {
    return std::abs(line.ns.difference());
  });
  loop.lines.resize(std::min(loop.lines.size(), kMostLines));
}

// By what factor the machine alone makes B's steps longer than A's.
double add_machine_notes(const Side& a, const Side& b, LoopComparison& loop) {
  for (const Side* side : {&a, &b}) {
    if (std::ranges::any_of(*side, [](const auto* run) { return total(run->interval_ns) == 0; }))
      return 1;
  }
  const auto share_of = [&](Batches LoopProfile::* member) {
    return change_of(a, b,
                     [&](const LoopProfile& run) { return Ratio{run.*member, run.interval_ns}; });
  };
  const double on_host = 1 - total(a.front()->device_ns) / std::max(total(a.front()->ns), 1.0);
  double factor = 1;
  const Change waiting = share_of(&LoopProfile::run_queue_ns);
  if (std::abs(waiting.difference()) * on_host >= kLeastMachineChange) {
    factor += on_host * (std::max(1 - waiting.a, 0.01) / std::max(1 - waiting.b, 0.01) - 1);
    loop.notes.push_back("The loop waited for a free core " + say::percent(waiting.a) +
                         " of the time in A, and " + say::percent(waiting.b) + " in B.");
  }
  const Change reference = share_of(&LoopProfile::reference_ns);
  const double slower = reference.a > 0 ? reference.b / reference.a - 1 : 0;
  const double running = on_host * share_of(&LoopProfile::running_ns).a;
  if (std::abs(slower * running) >= kLeastMachineChange) {
    factor *= 1 + slower * running;
    loop.notes.push_back("A fixed piece of arithmetic took " + say::percent(std::abs(slower)) +
                         (slower > 0 ? " more" : " less") + " time on B's cores than on A's.");
  }
  return factor;
}

bool add_hardware_notes(const Profile& a, const Profile& b, LoopComparison& loop) {
  const size_t before = loop.notes.size();
  for (const auto& [key, value] : a.machine) {
    const auto other = b.machine.find(key);
    if (other == b.machine.end() || other->second == value) continue;
    const std::string what = key == "usable_cpus"  ? "Usable cores"
                             : key == "world_size" ? "Ranks"
                                                   : "GPU";
    loop.notes.emplace_back(what)
        .append(": ")
        .append(value)
        .append(" in A, ")
        .append(other->second)
        .append(" in B.");
  }
  return loop.notes.size() > before;
}

// Over the last quarter of the steps.
void add_loss(const Side& a, const Side& b, LoopComparison& loop) {
  constexpr double kLeastParting = 0.03;
  if (a.front()->loss_name.empty() || a.front()->loss_name != b.front()->loss_name) return;
  const auto late_part = [](const LoopProfile& run) {
    Ratio late{run.loss, run.losses};
    std::fill_n(late.amounts.begin(), kBatches * 3 / 4, 0);
    std::fill_n(late.counts.begin(), kBatches * 3 / 4, 0);
    return late;
  };
  const auto has_failed = [&](const Side& side) {
    return std::ranges::any_of(side, [&](const LoopProfile* run) {
      return total(late_part(*run).counts) == 0 && total(run->steps) >= kBatches;
    });
  };
  Change late = change_of(a, b, late_part);
  const bool differs =
      late.is_clear() && std::abs(late.difference()) > kLeastParting * std::abs(late.a);
  if (has_failed(a)) late.a = NAN;
  if (has_failed(b)) late.b = NAN;
  loop.loss = {a.front()->loss_name, late, differs || has_failed(a) != has_failed(b)};
}

// If runs go on scattering as these do, and the change is what it seems to be.
std::optional<int64_t> runs_needed(const Change& change, double threshold, size_t runs) {
  constexpr int64_t kFewest = 3;
  constexpr int64_t kMost = 1000;
  const auto margin_with = [](double count) {
    return t_quantile(std::max(2 * count - 2, 10 * (2 - count))) / std::sqrt(count);
  };
  if (!change.margin) return std::nullopt;
  const double allowed = threshold * change.a;
  const double wanted =
      change.difference() > allowed ? change.difference() : allowed - change.difference();
  const double scatter = *change.margin / margin_with(static_cast<double>(runs));
  for (int64_t count = std::max(static_cast<int64_t>(runs) + 1, kFewest); count <= kMost; ++count) {
    if (scatter * margin_with(static_cast<double>(count)) < wanted) return count;
  }
  return std::nullopt;
}

LoopComparison compare_loop(std::span<const Profile> runs_a, std::span<const Profile> runs_b,
                            const std::string& name, double threshold) {
  const Side a = side_of(runs_a, name);
  const Side b = side_of(runs_b, name);
  LoopComparison loop{.name = name, .unit = common_unit(a, b)};
  const auto steps_of = [](const Side& side) {
    double steps = 0;
    for (const LoopProfile* run : side) {
      steps += total(run->steps) / static_cast<double>(std::max<size_t>(run->ranks, 1));
    }
    return steps;
  };
  loop.steps_a = steps_of(a);
  loop.steps_b = steps_of(b);
  loop.ns = change_of(a, b, [&](const LoopProfile& run) {
    return Ratio{run.ns, loop.unit.empty() ? run.steps : run.work};
  });
  loop.verdict = judge(loop.ns, threshold);
  add_scopes(a, b, loop);
  add_lines(a, b, loop);
  add_loss(a, b, loop);

  const double factor = add_machine_notes(a, b, loop);
  loop.machine_differs = add_hardware_notes(runs_a.front(), runs_b.front(), loop) || factor != 1;
  Change on_one_machine = loop.ns;
  on_one_machine.b /= factor;
  const bool moved = loop.verdict == Verdict::regressed || loop.verdict == Verdict::improved;
  const Verdict corrected = judge(on_one_machine, threshold);
  if (loop.verdict == Verdict::same && corrected == Verdict::regressed) {
    loop.verdict = Verdict::inconclusive;
    loop.notes.emplace_back("That can hide a regression.");
  } else if (moved && corrected != loop.verdict) {
    loop.verdict = Verdict::inconclusive;
    loop.cause.reset();
    loop.notes.emplace_back(
        "That can account for the change: it may be the machine, not the code.");
  }
  if (loop.verdict == Verdict::inconclusive)
    loop.runs_needed = runs_needed(loop.ns, threshold, std::min(a.size(), b.size()));
  return loop;
}

void add_memory(std::span<const Profile> a, std::span<const Profile> b, Comparison& comparison) {
  for (const char* source : {"host", "device"}) {
    const auto peaks = [&](std::span<const Profile> runs) {
      std::vector<double> bytes;
      for (const Profile& run : runs) {
        if (run.peak_bytes.contains(source)) bytes.push_back(run.peak_bytes.at(source));
      }
      return bytes;
    };
    if (!peaks(a).empty() && !peaks(b).empty()) {
      comparison.memory.emplace_back(source, change_between(peaks(a), peaks(b)));
    }
  }
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"regressed", "improved", "same", "inconclusive"};
  return kNames.at(static_cast<size_t>(verdict));
}

Comparison compare(std::span<const Profile> a, std::span<const Profile> b, double threshold) {
  Comparison comparison;
  const std::set<std::string> in_a = names_in_all(a);
  const std::set<std::string> in_b = names_in_all(b);
  std::ranges::set_difference(in_a, in_b, std::back_inserter(comparison.only_in_a));
  std::ranges::set_difference(in_b, in_a, std::back_inserter(comparison.only_in_b));
  for (const std::string& name : in_a) {
    if (in_b.contains(name)) comparison.loops.push_back(compare_loop(a, b, name, threshold));
  }
  if (comparison.loops.empty()) {
    throw base::ReadError("the runs have no step name in common: A has " +
                          listed(comparison.only_in_a) + ", and B has " +
                          listed(comparison.only_in_b));
  }
  std::ranges::stable_sort(comparison.loops, std::greater(), [&](const LoopComparison& loop) {
    return total(a.front().loops.at(loop.name).ns);
  });
  add_memory(a, b, comparison);
  return comparison;
}

}  // namespace stepscope::compare
