#include "compare/profile.hpp"

#include <cmath>
#include <mutex>
#include <numeric>

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "read/frames.hpp"
#include "steptable/gather.hpp"
#include "steptable/line_times.hpp"
#include "steptable/warm_up.hpp"
#include "thresholds.hpp"

namespace stepscope::compare {
namespace {

using steptable::Loop;
using steptable::Point;
using steptable::Points;
using steptable::ProcessFacts;

void add(Batches& sums, const Batches& more) {
  for (size_t batch = 0; batch < kBatches; ++batch) sums.at(batch) += more.at(batch);
}

// `batch_of` has a value for each row.
void add(Batches& sums, std::span<const float> values, std::span<const uint8_t> batch_of) {
  for (size_t row = 0; row < values.size(); ++row) sums.at(batch_of[row]) += values[row];
}

std::optional<double> reading_at(const Points& points, int64_t time) {
  const auto found = std::ranges::lower_bound(points, time, {}, &Point::time);
  return found != points.end() && found->time == time ? std::optional(found->value) : std::nullopt;
}

void add_readings(const Loop& loop, const ProcessFacts& facts, std::span<const uint8_t> batch_of,
                  LoopProfile& profile) {
  const Points& references = facts.counter("reference_work_ns");
  steptable::Times all;
  for (const Point& point : references) all.push_back(static_cast<float>(point.value));
  const double interrupted =
      limit::kSlowestCore * steptable::quantile(all, limit::kFastestQuantile);
  for (const auto& [time, length] : facts.counter("counter_window_ns")) {
    const auto running = reading_at(facts.counter("thread_cpu_ns"), time);
    const auto reference = reading_at(references, time);
    const auto since_start = static_cast<double>(time - loop.steps.front()->start);
    if (!running || !reference || since_start < 0.9 * length ||
        time > loop.steps.back()->end + loop.steps.back()->duration()) {
      continue;
    }
    const size_t batch = batch_of[loop.row_at(time - static_cast<int64_t>(length / 2))];
    profile.interval_ns.at(batch) += length;
    profile.running_ns.at(batch) += *running;
    profile.run_queue_ns.at(batch) += reading_at(facts.counter("run_queue_ns"), time).value_or(0);
    profile.reference_ns.at(batch) += length * std::min(*reference, interrupted);
  }
}

void add_lines(const Loop& loop, std::span<const uint8_t> batch_of, LoopProfile& profile) {
  const std::string_view cwd = loop.process->text("cwd");
  for (const auto& [stack, row, column, ns] : steptable::line_times(loop)) {
    const format::Frame& frame = *read::telling_frame(*stack);
    const format::Frame* called = read::called_frame(*stack);
    const std::string calls = called != nullptr ? read::spell_frame(*called, cwd) : "";
    const bool is_own = frame.owner == format::Frame::Owner::user;
    const std::string_view file = is_own ? "" : frame.file;
    LoopProfile::Lines& lines =
        profile.lines[read::spell_frame({file, frame.function}, "") + " " + calls];
    lines.ns.at(batch_of[row]) += ns;
    lines.by_line[read::spell_frame(frame, cwd)] += ns;
    lines.calls = calls;
  }
}

void add_loss(const Loop& loop, std::span<const uint8_t> batch_of, LoopProfile& profile) {
  const auto metric = std::ranges::find_if(loop.metrics, [](const auto& own) {
    return own.first.find("loss") != std::string_view::npos;
  });
  if (metric == loop.metrics.end()) return;
  profile.loss_name = metric->first;
  for (size_t row = 0; row < loop.size(); ++row) {
    if (!std::isfinite(metric->second[row])) continue;
    profile.loss.at(batch_of[row]) += metric->second[row];
    ++profile.losses.at(batch_of[row]);
  }
}

LoopProfile profile_loop(const Loop& whole, const ProcessFacts& facts) {
  const auto& all = whole.steps;
  const Loop loop = whole.with_rows(ordinary_rows(whole, warm_up_length(whole, {})));
  LoopProfile profile{.work_unit = std::string(loop.work_unit),
                      .work_was_found = loop.work_was_found,
                      .ranks = loop.thinned ? 0U : 1U};
  if (loop.size() == 0) return profile;
  std::vector<uint8_t> batch_of;
  for (size_t place = 0; place < all.size() && batch_of.size() < loop.size(); ++place) {
    if (all[place] != loop.steps[batch_of.size()]) continue;
    batch_of.push_back(static_cast<uint8_t>(place * kBatches / all.size()));
    ++profile.steps.at(batch_of.back());
  }
  add(profile.ns, loop.totals(), batch_of);
  add(profile.work, loop.work, batch_of);
  if (loop.is_by_wall() && !loop.device_shares_cores())
    add(profile.device_ns, loop.device_time(), batch_of);
  add_readings(loop, facts, batch_of, profile);
  add_loss(loop, batch_of, profile);
  if (loop.thinned) return profile;
  add_lines(loop, batch_of, profile);
  profile.scoped_steps = profile.steps;
  profile.scoped_work = profile.work;
  for (const steptable::Column& column : loop.columns) {
    if (column.role != steptable::Role::idle)
      add(profile.self_ns[column.path], column.ns, batch_of);
  }
  return profile;
}

void add_peaks(const ProcessFacts& facts, Profile& profile) {
  constexpr std::string_view kOnDevice = "_allocated_bytes";
  for (const auto& [name, points] : facts.counters) {
    if (points.empty() || (name != "rss_bytes" && !name.ends_with(kOnDevice))) continue;
    double& peak = profile.peak_bytes[name == "rss_bytes" ? "host" : "device"];
    peak = std::max(peak, std::ranges::max(points, {}, &Point::value).value);
  }
}

Profile profile_rank(const read::Rank& processes, const read::Selection& selection) {
  const read::RankView view(processes, selection);
  const steptable::RankFacts rank = steptable::gather(view);
  Profile profile;
  for (const Loop& loop : rank.loops) {
    const ProcessFacts& facts = rank.processes.at(loop.process);
    add_peaks(facts, profile);
    const LoopProfile own = profile_loop(loop.wall(), facts);
    if (total(own.steps) > 0) profile.loops[base::valid_utf8(loop.name)].merge(own);
  }
  return profile;
}

std::map<std::string, std::string> describe_machine(const read::Process& process) {
  std::map<std::string, std::string> machine;
  for (const auto& [key, value] : process.capture.properties()) {
    if (key == "usable_cpus" || key == "world_size" || key == "device.gpu0") {
      machine[std::string(key)] = value.substr(0, value.rfind(" (GPU-"));  // without its UUID
    }
  }
  return machine;
}

}  // namespace

double total(const Batches& batches) {
  return std::accumulate(batches.begin(), batches.end(), 0.0);
}

void LoopProfile::merge(const LoopProfile& other) {
  for (const auto member :
       {&LoopProfile::steps, &LoopProfile::ns, &LoopProfile::device_ns, &LoopProfile::scoped_steps,
        &LoopProfile::interval_ns, &LoopProfile::running_ns, &LoopProfile::run_queue_ns,
        &LoopProfile::reference_ns, &LoopProfile::loss, &LoopProfile::losses}) {
    add(this->*member, other.*member);
  }
  if (loss_name.empty()) loss_name = other.loss_name;
  if (work_unit.empty())
    std::tie(work_unit, work_was_found) = std::tie(other.work_unit, other.work_was_found);
  if (work_unit == other.work_unit) {
    add(work, other.work);
    add(scoped_work, other.scoped_work);
  }
  for (const auto& [path, times] : other.self_ns) add(self_ns[path], times);
  for (const auto& [key, more] : other.lines) {
    add(lines[key].ns, more.ns);
    for (const auto& [line, time] : more.by_line) lines[key].by_line[line] += time;
    lines[key].calls = more.calls;
  }
  ranks += other.ranks;
}

void Profile::give_work(const std::string& name, const std::string& unit, double amount) {
  const auto found = loops.find(name);
  if (found == loops.end()) return;
  LoopProfile& loop = found->second;
  loop.work_unit = unit;
  loop.work_was_found = false;
  for (size_t batch = 0; batch < kBatches; ++batch) {
    loop.work.at(batch) = amount * loop.steps.at(batch);
    loop.scoped_work.at(batch) = amount * loop.scoped_steps.at(batch);
  }
}

void Profile::merge(const Profile& other) {
  for (const auto& [name, loop] : other.loops) loops[name].merge(loop);
  for (const auto& [source, bytes] : other.peak_bytes) {
    peak_bytes[source] = std::max(peak_bytes[source], bytes);
  }
}

std::vector<Profile> profile_attempts(const read::Run& run, const read::Selection& selection) {
  const std::vector<read::Rank> ranks = run.ranks(selection);
  std::map<int64_t, Profile> attempts;
  for (const read::Rank& rank : ranks) {
    if (!attempts.contains(rank.front()->attempt)) {
      attempts[rank.front()->attempt].machine = describe_machine(*rank.front());
    }
  }
  std::mutex mutex;
  base::parallel_for(ranks.size(), [&](size_t index, size_t /*worker*/) {
    const Profile profile = profile_rank(ranks[index], selection);
    const std::scoped_lock lock(mutex);
    attempts[ranks[index].front()->attempt].merge(profile);
  });
  std::vector<Profile> profiles;
  for (auto& [attempt, profile] : attempts) profiles.push_back(std::move(profile));
  return profiles;
}

}  // namespace stepscope::compare
