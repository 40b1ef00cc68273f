// Sums what a loader's workers report, and stores it in their parent's capture.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <random>

#include "format/census.hpp"
#include "format/records.hpp"
#include "watch/worker_link.hpp"

namespace stepscope::watch {

class WorkerWatch {
 public:
  struct Sinks {
    std::function<void(const format::Stack&)> stack;
    std::function<void(const format::Series&, double)> value;
    std::function<void(const format::Census&)> census;
  };

  WorkerWatch(Sinks sinks, int64_t now)
      : sinks_(std::move(sinks)),
        random_(static_cast<uint32_t>(now)),
        started_(now),
        flushed_(now) {}

  // Any thread may call these two. The first returns why it cannot hear of that worker.
  std::string expect(int64_t pid);
  // Returns the worker's last stack, innermost first, if it was busy then.
  std::vector<std::string> forget(int64_t pid);

  // `is_late` says so of the loop, and `silent_since` is when a loop that has stopped last stepped.
  void tick(int64_t now, bool is_late, std::optional<int64_t> silent_since);
  void flush(int64_t now);
  void abandon_in_child() { link_.close(); }

 private:
  struct Worker {
    size_t slot = 0;    // the lowest that was free
    std::string stack;  // as it was sent
    bool is_busy = false;
    std::optional<WorkerUsage> usage;
  };
  struct Sum {
    int64_t time = 0;
    int64_t duration = 0;
  };

  void hear(Worker& worker, std::string_view message, int64_t now, bool is_late);
  void store_usage(int64_t now);
  void store_sums(int64_t now);
  void store_dumps(int64_t now);

  Sinks sinks_;
  std::mutex mutex_;
  WorkerLink link_;
  std::map<int64_t, Worker> workers_;
  std::map<std::pair<bool, std::string>, Sum> sums_;  // by lateness and stack
  std::minstd_rand random_;
  int64_t started_;
  int64_t flushed_;
  int64_t usage_stored_ = 0;
  int64_t dumped_ = 0;
  int64_t new_workers_ = 0;  // these two since the usage was stored
  int64_t cpu_ns_ = 0;
};

}  // namespace stepscope::watch
