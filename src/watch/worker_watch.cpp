#include "watch/worker_watch.hpp"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ranges>
#include <utility>

#include "journal/entries.hpp"
#include "watch/line_profile.hpp"

namespace stepscope::watch {
namespace {

using format::SeriesKind;

constexpr int64_t kShortestUsagePause = 100'000'000;
constexpr int64_t kLongestUsagePause = 10'000'000'000;
constexpr int64_t kUsagesPerAge = 32;
constexpr size_t kMostPlottedWorkers = 16;
constexpr size_t kMostWorkerSums = 512;
constexpr int kMostNewsAtOnce = 256;

// It refers to `bytes`.
format::Stack stack_in(std::string_view bytes) {
  format::ByteReader in(bytes);
  return journal::read_stack(in);
}

}  // namespace

std::string WorkerWatch::expect(int64_t pid) {
  const std::scoped_lock lock(mutex_);
  if (!link_.is_open() && !link_.listen(getpid())) {
    std::string reason = os::describe_error(errno);
    link_.close();
    return reason;
  }
  size_t slot = 0;
  while (std::ranges::count(workers_ | std::views::values, slot, &Worker::slot) > 0) ++slot;
  workers_[pid] = {slot};
  ++new_workers_;
  return "";
}

std::vector<std::string> WorkerWatch::forget(int64_t pid) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> lines;
  const auto worker = workers_.extract(pid);
  if (worker.empty() || !worker.mapped().is_busy) return lines;
  for (const format::Frame& frame : stack_in(worker.mapped().stack).frames) {
    lines.push_back(std::string(frame.file) + ":" + std::to_string(frame.line) + " " +
                    std::string(frame.function));
  }
  return lines;
}

void WorkerWatch::tick(int64_t now, bool is_late, std::optional<int64_t> silent_since) {
  const std::scoped_lock lock(mutex_);
  if (workers_.empty() || !link_.is_open()) return;
  for (int count = 0; count < kMostNewsAtOnce; ++count) {
    const auto message = link_.receive();
    if (!message) break;
    if (const auto worker = workers_.find(message->pid); worker != workers_.end())
      hear(worker->second, message->bytes, now, is_late);
  }
  if (now - usage_stored_ >=
      std::clamp((now - started_) / kUsagesPerAge, kShortestUsagePause, kLongestUsagePause))
    store_usage(now);
  if (now - flushed_ >= time_to_sum(now - started_) || sums_.size() >= kMostWorkerSums)
    store_sums(now);
  if (silent_since && now - *silent_since >= 2 * (dumped_ - *silent_since)) store_dumps(now);
}

void WorkerWatch::hear(Worker& worker, std::string_view message, int64_t now, bool is_late) {
  format::ByteReader in(message);
  const auto news = static_cast<WorkerNews>(in.uint());
  if (news == WorkerNews::usage) {
    const auto usage = in.fixed<WorkerUsage>();
    cpu_ns_ += usage.cpu_ns - (worker.usage ? worker.usage->cpu_ns : 0);
    worker.usage = usage;
    return;
  }
  if (news == WorkerNews::census) {
    if (const auto census = format::parse_census(in.bytes())) sinks_.census(*census);
    return;
  }
  worker.stack = in.bytes();
  worker.is_busy = news == WorkerNews::busy;
  format::Stack stack = stack_in(worker.stack);
  const int64_t duration = std::exchange(stack.duration, 0);
  if (!worker.is_busy || duration <= 0) return;
  keep_profiled_frames(stack.frames);
  format::ByteWriter key;
  journal::write_stack(key, stack);
  Sum& sum = sums_[{is_late, std::string(key.view())}];
  sum.duration += duration;
  if (std::uniform_int_distribution<int64_t>(1, sum.duration)(random_) <= duration) sum.time = now;
}

void WorkerWatch::store_usage(int64_t now) {
  const auto level = [&](const std::string& name, auto bytes) {
    sinks_.value({name, "B", SeriesKind::level}, static_cast<double>(bytes));
  };
  std::optional<WorkerUsage> all;
  for (const Worker& worker : workers_ | std::views::values) {
    if (!worker.usage) continue;
    if (!all) all.emplace();
    for (const auto part :
         {&WorkerUsage::private_bytes, &WorkerUsage::copied_bytes, &WorkerUsage::kept_bytes})
      (*all).*part += (*worker.usage).*part;
    if (worker.slot < kMostPlottedWorkers)
      level("worker" + std::to_string(worker.slot) + "_private_bytes", worker.usage->private_bytes);
  }
  if (all) {
    level("workers_private_bytes", all->private_bytes);
    level("workers_copied_bytes", all->copied_bytes);
    level("workers_kept_bytes", all->kept_bytes);
  }
  if (cpu_ns_ > 0) {
    sinks_.value({"workers_cpu_ns", "ns", SeriesKind::change},
                 static_cast<double>(std::exchange(cpu_ns_, 0)));
  }
  if (new_workers_ > 0) {
    sinks_.value({"workers_started", "", SeriesKind::change},
                 static_cast<double>(std::exchange(new_workers_, 0)));
  }
  if (struct statvfs shared{}; statvfs("/dev/shm", &shared) == 0 && shared.f_blocks > 0) {
    level("shm_used_bytes", (shared.f_blocks - shared.f_bfree) * shared.f_frsize);
    level("shm_size_bytes", shared.f_blocks * shared.f_frsize);
  }
  usage_stored_ = now;
}

void WorkerWatch::store_sums(int64_t now) {
  for (const auto& [key, sum] : sums_) {
    format::Stack stack = stack_in(key.second);
    stack.kind =
        key.first ? format::StackKind::late_worker_profile : format::StackKind::worker_profile;
    stack.time = sum.time;
    stack.duration = sum.duration;
    sinks_.stack(stack);
  }
  sums_.clear();
  flushed_ = now;
}

// A duration of 1 marks one that is busy.
void WorkerWatch::store_dumps(int64_t now) {
  for (const auto& [pid, worker] : workers_) {
    if (worker.stack.empty()) continue;
    const std::string name =
        "loader worker " + std::to_string(worker.slot) + " (pid " + std::to_string(pid) + ")";
    sinks_.stack({.kind = format::StackKind::worker_dump,
                  .thread = name,
                  .time = now,
                  .duration = worker.is_busy ? 1 : 0,
                  .frames = stack_in(worker.stack).frames});
  }
  dumped_ = now;
}

void WorkerWatch::flush(int64_t now) {
  const std::scoped_lock lock(mutex_);
  if (new_workers_ > 0 || cpu_ns_ > 0) store_usage(now);
  store_sums(now);
}

}  // namespace stepscope::watch
