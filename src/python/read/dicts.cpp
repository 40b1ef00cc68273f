#include "python/read/dicts.hpp"

#include <cmath>
#include <ranges>

#include "base/text.hpp"
#include "format/found_work.hpp"
#include "python/read/convert.hpp"
#include "ranks/restarts.hpp"
#include "read/censuses.hpp"
#include "read/groups.hpp"

namespace stepscope::python {
namespace {

nb::object step_name_of(const std::optional<read::StepKey>& step) {
  return step ? convert(step->name) : nb::none();
}

nb::object number_of(const std::optional<read::StepKey>& step) {
  return step ? convert(step->number) : nb::none();
}

nb::dict describe_ending(const read::Ending& ending, std::string_view traceback) {
  const read::Activity own = ending.open.empty() ? read::Activity() : ending.open.front();
  return make_dict({{"state", name_of(ending.state)},
                    {"signal", ending.signal},
                    {"exit_code", ending.exit_code},
                    {"message", tables::only_if(!ending.message.empty(), ending.message)},
                    {"out_of_memory", ending.out_of_memory},
                    {"traceback", tables::only_if(!traceback.empty(), traceback)},
                    {"last_seen_ns", ending.last_seen},
                    {"step_name", step_name_of(own.step)},
                    {"step", number_of(own.step)},
                    {"open_scopes", to_list(own.scopes)},
                    {"open_spans", to_list(ending.open_spans)},
                    {"last_finished_step_name", step_name_of(ending.last_finished)},
                    {"last_finished_step", number_of(ending.last_finished)},
                    {"other_threads", list_of(ending.open | std::views::drop(1),
                                              [](const read::Activity& other) {
                                                return make_dict(
                                                    {{"thread", other.thread},
                                                     {"step_name", step_name_of(other.step)},
                                                     {"step", number_of(other.step)},
                                                     {"open_scopes", to_list(other.scopes)}});
                                              })},
                    {"tail_may_be_missing", ending.tail_may_be_missing},
                    {"cut_off", ending.cut_off}});
}

nb::dict properties_under(const read::Process& process, std::string_view prefix) {
  nb::dict dict;
  for (const auto& [key, value] : process.capture.properties()) {
    if (key.starts_with(prefix) && !value.empty())
      dict[to_str(key.substr(prefix.size()))] = to_str(value);
  }
  return dict;
}

nb::dict describe_window(const read::OperatorWindow& window) {
  const auto text = [](const std::string& value) { return tables::only_if(!value.empty(), value); };
  const auto path = [](const std::filesystem::path& value) {
    std::error_code ignored;
    return tables::only_if(!value.empty(), std::filesystem::absolute(value, ignored).string());
  };
  return make_dict({{"state", window.state},
                    {"reason", text(window.reason)},
                    {"request", text(window.request)},
                    {"framework", text(window.framework)},
                    {"trace", path(window.trace)},
                    {"memory_snapshot", path(window.memory_snapshot)},
                    {"start_ns", window.times.low},
                    {"end_ns", tables::only_if(!window.times.empty(), window.times.high)}});
}

nb::dict describe_group(const read::ProcessGroup& group) {
  const auto describe = [](const auto& range) { return list_of(range, std::identity()); };
  return make_dict({{"name", group.name},
                    {"description", tables::only_if(!group.description.empty(), group.description)},
                    {"members", list_of(group.members(), describe)}});
}

nb::dict describe_collective(const read::Collective& entry) {
  return make_dict({{"group", entry.group},
                    {"number", tables::only_if(entry.number > 0, entry.number)},
                    {"name", entry.name},
                    {"sizes", entry.sizes},
                    {"pending", entry.pending}});
}

nb::object describe_last_census(const read::Process& process) {
  const std::vector<format::Census> all = read::censuses_of(process);
  if (all.empty()) return nb::none();
  const auto describe = [](const format::Holder& holder) {
    return make_dict(
        {{"holder", holder.name},
         {"type", holder.type},
         {"host_bytes", std::llround(holder.size.host)},
         {"device_bytes", std::llround(holder.size.device)},
         {"grown_bytes", std::llround(holder.growth.host + holder.growth.device)},
         {"entries", tables::only_if(holder.entries > 0, std::llround(holder.entries))},
         {"shape", tables::only_if(!holder.shape.empty(), holder.shape)},
         {"where", tables::only_if(!holder.where.empty(), holder.where)}});
  };
  return make_dict({{"count", all.back().number + 1},
                    {"time_ns", all.back().time},
                    {"duration_ns", all.back().duration},
                    {"complete", all.back().complete},
                    {"growing", list_of(all.back().growing, describe)},
                    {"largest", list_of(all.back().largest, describe)}});
}

nb::dict describe_process(const read::Process& process) {
  const auto text = [&](std::string_view key) {
    return tables::only_if(!process.text(key).empty(), process.text(key));
  };
  nb::dict launcher = properties_under(process, "launcher.");
  if (text("launcher")) launcher["name"] = convert(text("launcher"));
  return make_dict(
      {{"attempt", process.attempt},
       {"rank", process.rank},
       {"local_rank", process.number("local_rank")},
       {"world_size", process.number("world_size")},
       {"host", text("host")},
       {"pid", process.pid},
       {"role", process.worker ? "worker" : "main"},
       {"start_ns", process.start},
       {"command", list_of(process.text("command") | std::views::split('\0'),
                           [](const auto& word) { return to_str({word.begin(), word.end()}); })},
       {"cwd", text("cwd")},
       {"launcher", launcher},
       {"launch", text("launch")},
       {"cpus", process.number("cpus")},
       {"versions", properties_under(process, "version.")},
       {"tags", properties_under(process, "tag.")},
       {"auto", !process.text("auto").empty()},
       {"step_rule", process.text("step_on").empty() ? text("step_rule") : "function"},
       {"step_on", text("step_on")},
       {"clock", text("clock")},
       {"clock_offset_ns", process.capture.clock_ahead()},
       {"clock_drift", process.drift.rate},
       {"groups", list_of(read::groups_of(process), describe_group)},
       {"last_collectives", list_of(read::last_collectives(process), describe_collective)},
       {"async_device", text(format::kAsyncDeviceProperty)},
       {"devices", properties_under(process, "device.")},
       {"unavailable", properties_under(process, "unavailable.")},
       {"memory_peak", text("memory_peak")},
       {"flops_hardware", text("flops_hardware")},
       {"census", describe_last_census(process)},
       {"loader_workers", process.number("loader_workers")},
       {"worker_deaths", text("worker_deaths")},
       {"capture", process.capture.path().filename().string()},
       {"dropped", process.dropped},
       {"shortened", process.shortened},
       {"scopes_every", process.number("scopes_every")},
       {"scopes_lost_until_ns", process.capture.scopes_lost_until()},
       {"imported", tables::only_if(!process.text("imported").empty(), process.text("imported"))},
       {"operator_windows", list_of(process.windows, describe_window)},
       {"ending", describe_ending(process.ending, process.text("traceback"))}});
}

nb::dict describe_restart(const ranks::Restart& restart) {
  return make_dict(
      {{"attempt", restart.attempt},
       {"previous", restart.previous},
       {"downtime_ns", restart.downtime_ns},
       {"step_name", tables::only_if(restart.last_step.has_value(), restart.step_name)},
       {"last_step", restart.last_step},
       {"first_step", restart.first_step},
       {"redone_steps", restart.redone_steps}});
}

nb::dict describe_wall(const analyze::WallStats& wall) {
  const auto count = static_cast<double>(wall.times.count());
  const auto time = [&](double ns) { return tables::only_if(count > 0, std::llround(ns)); };
  const analyze::Percentiles percentiles =
      count > 0 ? wall.times.percentiles() : analyze::Percentiles();
  nb::object device = nb::none();
  if (wall.beside_device > 0) {
    const double steps = count * wall.beside_device / wall.total;
    device = make_dict({{"busy_low", wall.least_busy / wall.beside_device},
                        {"busy_high", std::min(wall.most_busy / wall.beside_device, 1.0)},
                        {"source", wall.by_kernels ? "kernels" : "events"},
                        {"parts", list_of(wall.parts, [&](const auto& part) {
                           return make_dict({{"path", part.first},
                                             {"mean_ns", std::llround(part.second / steps)}});
                         })}});
  }
  const bool is_known = std::ranges::max(wall.critical) > 0;
  return make_dict(
      {{"wall_mean_ns", time(wall.total / std::max(count, 1.0))},
       {"wall_p50_ns", time(static_cast<double>(percentiles.p50))},
       {"wall_p95_ns", time(static_cast<double>(percentiles.p95))},
       {"wall_p99_ns", time(static_cast<double>(percentiles.p99))},
       {"wall_max_ns", time(static_cast<double>(percentiles.max))},
       {"bound", tables::only_if(is_known, predict::name_of(predict::bound_of(wall.critical)))},
       {"device", device}});
}

nb::dict describe_throughput(const analyze::StepStats& stats) {
  nb::dict rates;
  std::optional<double> flops;
  std::optional<double> flops_per_second;
  for (const auto& [name, amount] : stats.wall.work) {
    const std::string_view unit = format::unit_of_work(name);
    if (unit != name && stats.wall.work.contains(unit)) continue;
    if (name != format::kFoundFlops.name) {
      rates[nb::cast(base::valid_utf8(unit))] = stats.throughput(amount);
    } else if (stats.wall.ns_with_flops > 0) {
      flops = amount / stats.wall.steps_with_flops;
      flops_per_second = amount * 1e9 / stats.wall.ns_with_flops;
    }
  }
  return make_dict(
      {{"throughput", rates}, {"flops", flops}, {"flops_per_second", flops_per_second}});
}

nb::dict describe_steps(const analyze::Summary::Steps& steps, const analyze::Values& values) {
  const analyze::StepStats& stats = steps.stats;
  const int64_t count = stats.count();
  auto own_work =
      values.work | std::views::filter([&](const auto& entry) {
        return entry.first.first == steps.name && !format::is_found_work(entry.first.second);
      });
  nb::dict dict = make_dict(
      {{"name", steps.name},
       {"count", count},
       {"ranks", stats.ranks.size()},
       {"first_step", stats.numbers.low},
       {"last_step", stats.numbers.high},
       {"total_ns", stats.total},
       {"gap_ns", stats.gaps},
       {"busy_ns", stats.busy},
       {"last_end_ns", stats.last_end},
       {"with_scopes", stats.with_scopes},
       {"with_scopes_ns", stats.with_scopes_total},
       {"profiled", stats.profiled},
       {"mean_ns", stats.mean()},
       {"min_ns", steps.percentiles.min},
       {"p50_ns", steps.percentiles.p50},
       {"p95_ns", steps.percentiles.p95},
       {"p99_ns", steps.percentiles.p99},
       {"max_ns", steps.percentiles.max},
       {"work", list_of(own_work,
                        [&](const auto& entry) {
                          return make_dict({{"unit", entry.first.second},
                                            {"total", entry.second},
                                            {"per_second", stats.per_second(entry.second)}});
                        })},
       {"trend_ns", list_of(stats.trend, std::identity())},
       {"slowest", list_of(stats.slowest, [](const analyze::SlowStep& step) {
          const bool known = !step.cause.empty();
          return make_dict({{"attempt", step.process->attempt},
                            {"rank", step.process->rank},
                            {"step", step.number},
                            {"duration_ns", step.duration},
                            {"wall_ns", step.wall},
                            {"path", tables::only_if(known, step.cause)},
                            {"self_ns", tables::only_if(known, step.cause_ns)}});
        })}});
  dict.update(describe_wall(stats.wall));
  dict.update(describe_throughput(stats));
  return dict;
}

nb::dict describe_tree_row(const analyze::TreeRow& row) {
  using analyze::MemoryStats;
  using analyze::Percentiles;
  return make_dict({{"step_name", row.step_name},
                    {"thread", row.thread},
                    {"path", row.path},
                    {"name", row.name},
                    {"cat", row.cat},
                    {"kind", row.kind_name()},
                    {"depth", row.depth},
                    {"ranks", row.ranks},
                    {"lacking_ranks", row.lacking_ranks},

                    {"calls", row.calls},
                    {"total_ns", row.total},
                    {"self_ns", row.self},
                    {"min_ns", row.percentile(&Percentiles::min)},
                    {"p50_ns", row.percentile(&Percentiles::p50)},
                    {"p95_ns", row.percentile(&Percentiles::p95)},
                    {"p99_ns", row.percentile(&Percentiles::p99)},
                    {"max_ns", row.percentile(&Percentiles::max)},
                    {"flops", row.flops},
                    {"bytes", row.bytes},
                    {"gflops_per_second", row.gflops_per_second()},
                    {"gbytes_per_second", row.gbytes_per_second()},
                    {"flops_per_byte", row.flops_per_byte()},
                    {"timing", row.timing()},
                    {"device_ns", row.device_ns()},
                    {"device_calls", row.measures.device_calls},
                    {"memory_calls", row.measures.memory().calls},
                    {"memory_delta", row.memory(&MemoryStats::delta)},
                    {"memory_peak", row.memory(&MemoryStats::peak)},
                    {"memory_peak_exact", row.memory(&MemoryStats::exact)},
                    {"memory_source", row.memory(&MemoryStats::source)}});
}

nb::dict describe_values(const std::pair<const format::Series, analyze::ValueStats>& entry) {
  const auto& [series, stats] = entry;
  const bool any_finite = stats.count > stats.nonfinite;
  return make_dict(
      {{"name", series.name},
       {"unit", tables::only_if(!series.unit.empty(), series.unit)},
       {"count", stats.count},
       {"nonfinite", stats.nonfinite},
       {"first", stats.first.value},
       {"last", stats.last.value},
       {"min", tables::only_if(any_finite, stats.min)},
       {"max", tables::only_if(any_finite, stats.max)},
       {"mean", tables::only_if(any_finite,
                                stats.sum / static_cast<double>(stats.count - stats.nonfinite))},
       {"total", tables::only_if(series.adds_up(), stats.sum + stats.partial_sum)}});
}

nb::dict describe_failure(const analyze::OutOfMemory& failure) {
  return make_dict({{"attempt", failure.process->attempt},
                    {"rank", failure.process->rank},
                    {"pid", failure.process->pid},
                    {"time_ns", failure.time},
                    {"step_name", step_name_of(failure.step)},
                    {"step", number_of(failure.step)},
                    {"args", failure.args}});
}

nb::dict describe_window_stats(const analyze::WindowStats& stats) {
  const int64_t traced = stats.traced_ns.value_or(0);
  const auto describe_device = [&](const analyze::DeviceUse& use) {
    const auto share = [&](int64_t part) {
      return tables::only_if(traced > 0, static_cast<double>(part) /
                                             static_cast<double>(std::max<int64_t>(traced, 1)));
    };
    return make_dict({{"device", use.device},
                      {"name", tables::only_if(!use.name.empty(), use.name)},
                      {"busy_ns", use.busy_ns},
                      {"idle_ns", traced - use.busy_ns},
                      {"collective_ns", use.collective_ns},
                      {"busy_share", share(use.busy_ns)},
                      {"idle_share", share(traced - use.busy_ns)}});
  };
  const auto describe_slowed = [](const auto& entry) {
    return make_dict({{"step_name", entry.first},
                      {"first_step", entry.second.low},
                      {"last_step", entry.second.high}});
  };
  nb::dict dict = make_dict({{"attempt", stats.process->attempt},
                             {"rank", stats.process->rank},
                             {"pid", stats.process->pid},
                             {"traced_ns", stats.traced_ns},
                             {"slowed_steps", list_of(stats.slowed_steps, describe_slowed)},
                             {"devices", list_of(stats.devices, describe_device)}});
  dict.update(describe_window(*stats.window));
  return dict;
}

nb::dict describe_operator(const analyze::OperatorStats& stats) {
  return make_dict({{"name", stats.name},
                    {"kind", name_of(stats.kind)},
                    {"calls", stats.calls},
                    {"total_ns", stats.total_ns},
                    {"self_ns", stats.self_ns},
                    {"device_ns", stats.device_ns},
                    {"self_device_ns", stats.self_device_ns}});
}

}  // namespace

nb::str to_str(std::string_view text) {
  const std::string valid = base::valid_utf8(text);
  return nb::str(valid.data(), valid.size());
}

nb::list to_list(const std::vector<std::string>& texts) { return list_of(texts, to_str); }

nb::dict describe_run(const read::Run& run, const read::Selection& selection) {
  auto selected = run.processes() | std::views::filter([&](const read::Process* process) {
                    return selection.ranks.contains(process->rank);
                  });
  return make_dict(
      {{"attempts",
        list_of(run.attempts(),
                [](const read::Attempt& attempt) {
                  return make_dict(
                      {{"attempt", attempt.number},
                       {"id", tables::only_if(!attempt.id.empty(), attempt.id)},
                       {"asked_path",
                        tables::only_if(!attempt.asked_path.empty(), attempt.asked_path)},
                       {"start_ns", attempt.start},
                       {"last_seen_ns", attempt.last_seen},
                       {"processes", attempt.processes.size()},
                       {"empty", !read::worth_showing(attempt)},
                       {"missing_ranks", list_of(ranks::missing_ranks(attempt), describe_range)}});
                })},
       {"restarts", list_of(ranks::find_restarts(run), describe_restart)},
       {"processes", list_of(selected, [](const read::Process* process) {
          return describe_process(*process);
        })}});
}

nb::dict describe_summary(const analyze::Summary& summary) {
  std::vector<const read::Process*> counted;
  for (const auto& [process, counters] : summary.values.counters) counted.push_back(process);
  std::ranges::sort(counted, {}, [](const read::Process* process) {
    return std::tuple(process->attempt, process->rank, process->index);
  });
  return make_dict(
      {{"steps", list_of(summary.steps,
                         [&](const auto& steps) { return describe_steps(steps, summary.values); })},
       {"tree", list_of(summary.tree, describe_tree_row)},
       {"metrics", list_of(summary.values.metrics, describe_values)},
       {"counters",
        list_of(counted,
                [&](const read::Process* process) {
                  return make_dict(
                      {{"attempt", process->attempt},
                       {"rank", process->rank},
                       {"pid", process->pid},
                       {"role", process->worker ? "worker" : "main"},
                       {"values", list_of(summary.values.counters.at(process), describe_values)}});
                })},
       {"out_of_memory", list_of(summary.out_of_memory, describe_failure)},
       {"operator_windows", list_of(summary.operators.windows, describe_window_stats)},
       {"operators", list_of(summary.operators.operators, describe_operator)},
       {"warnings", to_list(summary.warnings)}});
}

}  // namespace stepscope::python
