// A loader's workers: the thread in each that reports to its parent, and the parent's list of them.
#include <ctime>
#include <random>
#include <thread>

#include "journal/entries.hpp"
#include "os/process.hpp"
#include "os/thread.hpp"
#include "python/auto/stacks.hpp"
#include "python/memory/census.hpp"
#include "thresholds.hpp"
#include "watch/growth_watch.hpp"

namespace stepscope::python {
namespace {

using watch::WorkerNews;

constexpr int64_t kShortestPause = 100'000'000;  // between readings of its memory
constexpr int64_t kLongestPause = 5'000'000'000;
constexpr int64_t kReadingsPerAge = 32;
constexpr int64_t kPausePerCost = 50;
constexpr int64_t kSamplesPerLevel = 3;
constexpr size_t kMostFrames = 64;

class Reporter {
 public:
  Reporter(std::unique_ptr<StackReader> reader, int64_t period, PyObject* dataset)
      : reader_(std::move(reader)), period_(period), dataset_(dataset) {}

  watch::WorkerLink link;
  std::atomic<bool> is_wanted = true;

  void serve() {
    std::minstd_rand random(static_cast<uint32_t>(began_));
    std::uniform_int_distribution pause(period_ / 2, period_ * 3 / 2);
    while (is_wanted) {
      if (os::monotonic_ns() >= usage_due_) report_usage();
      std::this_thread::sleep_for(std::chrono::nanoseconds(pause(random)));
      if (report_stack() && dataset_ != nullptr) watch_level();
    }
  }

 private:
  void send(WorkerNews news, std::string_view body) const {
    format::ByteWriter out;
    out.uint(static_cast<uint64_t>(news));
    out.bytes(body);
    link.send(out.view());
  }

  // A forked worker still has its parent's frames, which are left off. Returns whether it is busy.
  bool report_stack() {
    if (!reader_->read(thread_, positions_) || (!was_busy_ && positions_ == idle_)) return false;
    format::Stack stack{.duration = period_, .frames = reader_->describe(positions_)};
    const auto loop = std::ranges::find(stack.frames, "_worker_loop", &format::Frame::function);
    const bool is_inside = loop != stack.frames.end() && loop != stack.frames.begin();
    was_busy_ = is_inside && !loop[-1].file.ends_with("multiprocessing/queues.py");
    if (!was_busy_) idle_ = positions_;
    stack.frames.erase(loop, stack.frames.end());
    stack.frames.resize(std::min(stack.frames.size(), kMostFrames));
    format::ByteWriter out;
    journal::write_stack(out, stack);
    send(was_busy_ ? WorkerNews::busy : WorkerNews::idle, out.view());
    return was_busy_;
  }

  static int64_t kept_in(const stepscope_held& memory) {
    return memory.own - std::max<int64_t>(memory.heap_free, 0);
  }

  // A copied page was resident before, so it adds to the private memory alone.
  void report_usage() {
    const int64_t cost = os::thread_cpu_ns();
    const stepscope_held memory = stepscope_host_held_memory(1);
    const int64_t now = os::monotonic_ns();
    usage_due_ =
        now + std::max(std::clamp((now - began_) / kReadingsPerAge, kShortestPause, kLongestPause),
                       kPausePerCost * (os::thread_cpu_ns() - cost));
    if (memory.unshared < 0) return;
    if (!first_) first_ = memory;
    timespec cpu{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    const int64_t added = std::max<int64_t>(memory.own - first_->own, 0);
    format::ByteWriter out;
    out.uint(static_cast<uint64_t>(WorkerNews::usage));
    out.fixed(watch::WorkerUsage{
        memory.unshared, std::max<int64_t>(memory.unshared - first_->unshared - added, 0),
        kept_in(memory) - kept_in(*first_), cpu.tv_sec * 1'000'000'000 + cpu.tv_nsec});
    link.send(out.view());
  }

  void watch_level() {
    const int64_t now = os::monotonic_ns();
    if (now < level_due_ || is_counting_) return;
    growth_.add(static_cast<double>(kept_in(stepscope_host_held_memory(0))));
    level_due_ = now + std::max(kSamplesPerLevel * format::kWatchdogTick,
                                4 * kPausePerCost * (os::monotonic_ns() - now));
    if (!growth_.is_due() || !is_wanted) return;
    growth_.note_census();
    is_counting_ = true;
    if (Py_AddPendingCall(take_census, this) != 0) is_counting_ = false;
  }

  // On the worker's own thread.
  static int take_census(void* context) {
    auto& self = *static_cast<Reporter*>(context);
    try {
      if (const auto census = self.censuses_.take(self.dataset_)) {
        self.send(WorkerNews::census, format::spell_census(*census));
        self.is_counting_ = false;
      }
    } catch (const std::bad_alloc&) {
      self.is_wanted = false;
    }
    return PyErr_Occurred() != nullptr ? -1 : 0;
  }

  std::unique_ptr<StackReader> reader_;
  int64_t period_;
  PyObject* dataset_;  // null unless this worker takes censuses
  uintptr_t thread_ = reinterpret_cast<uintptr_t>(PyThreadState_Get());
  int64_t began_ = os::monotonic_ns();
  StackReader::Positions positions_;
  StackReader::Positions idle_;
  bool was_busy_ = true;
  int64_t usage_due_ = 0;
  std::optional<stepscope_held> first_;
  int64_t level_due_ = 0;
  watch::GrowthWatch growth_{limit::kLeastWorkerGrowth / limit::kLeastGrowth / 2};
  std::atomic<bool> is_counting_ = false;
  Censuses censuses_;
};

Reporter* reporter = nullptr;  // lasts as long as the worker

PyObject* report_to_parent(PyObject* /*module*/, PyObject* args) {
  long long parent = 0;
  long long workers = 0;
  PyObject* dataset = nullptr;
  if (PyArg_ParseTuple(args, "LLO", &parent, &workers, &dataset) == 0) return nullptr;
  if (reporter != nullptr || stack_reader() == nullptr || !auto_on()) Py_RETURN_NONE;
  // However many they are, the workers together are read about twice in a tick.
  reporter = new Reporter(stack_reader()->another(),
                          format::kWatchdogTick * std::clamp(workers / 2, 1LL, 16LL),
                          is_given(dataset) ? Py_NewRef(dataset) : nullptr);
  const auto serve = [] {
    try {
      reporter->serve();
    } catch (const std::exception&) {
      reporter->is_wanted = false;  // for lack of memory
    }
  };
  if (reporter->link.aim_at(parent)) os::start_thread("stepscope-watch", serve);
  Py_RETURN_NONE;
}

PyObject* stop_reporting(PyObject* /*module*/, PyObject* /*unused*/) {
  if (reporter != nullptr) reporter->is_wanted = false;
  Py_RETURN_NONE;
}

PyObject* expect_worker(PyObject* /*module*/, PyObject* pid) {
  watch::WorkerWatch* watch = worker_watch();
  return PyUnicode_FromString(watch != nullptr ? watch->expect(PyLong_AsLongLong(pid)).c_str()
                                               : "");
}

PyObject* forget_worker(PyObject* /*module*/, PyObject* pid) {
  watch::WorkerWatch* watch = worker_watch();
  Owned frames(PyList_New(0));
  if (watch == nullptr || !frames) return frames.release();
  for (const std::string& line : watch->forget(PyLong_AsLongLong(pid))) {
    const Owned text(PyUnicode_DecodeUTF8(line.data(), std::ssize(line), "replace"));
    if (!text || PyList_Append(frames.get(), text.get()) != 0) return nullptr;
  }
  return frames.release();
}

std::array<PyMethodDef, 5> worker_functions{{
    {"report_to_parent", report_to_parent, METH_VARARGS, nullptr},
    {"stop_reporting", stop_reporting, METH_NOARGS, nullptr},
    {"expect_worker", expect_worker, METH_O, nullptr},
    {"forget_worker", forget_worker, METH_O, nullptr},
}};

}  // namespace

bool add_workers(PyObject* module) {
  return PyModule_AddFunctions(module, worker_functions.data()) == 0;
}

}  // namespace stepscope::python
