// At each step's edge: reads the memory that is held if it has moved, and calls for a census.
#include <algorithm>
#include <utility>

#include "format/records.hpp"
#include "os/process.hpp"
#include "python/memory/census.hpp"
#include "thresholds.hpp"
#include "watch/growth_watch.hpp"

namespace stepscope::python {
namespace {

constexpr int64_t kNoticeableMove = 400'000;  // bytes
constexpr int64_t kFirstCredit = 20'000'000;  // ns that readings may take at once,
constexpr int64_t kTimePerCredit = 2000;      // and their share from then on,
constexpr int64_t kTimePerCreditInLeak = 100;
constexpr int64_t kReadingsPerAge = 48;
constexpr int64_t kPausePerCensus = 20;  // times its length, from the third on
constexpr int64_t kLongestWaitForName = 200;

std::map<std::string, double> step_counts() {
  std::map<std::string, double> counts;
  const auto add = [](void* context, stepscope_text key, double count) {
    constexpr std::string_view kSuffix = "/count";
    constexpr size_t kMostNames = 32;
    auto& all = *static_cast<std::map<std::string, double>*>(context);
    const std::string_view name(key.data, key.size);
    if (name.ends_with(kSuffix) && all.size() < kMostNames)
      all[std::string(name.substr(0, name.size() - kSuffix.size()))] = count;
  };
  stepscope_host_summary(add, &counts);
  return counts;
}

int64_t count_objects() {
  PyObject* count = PySys_GetObject("getallocatedblocks");
  const Owned blocks(count != nullptr && PyCFunction_Check(count) ? PyObject_CallNoArgs(count)
                                                                  : nullptr);
  return blocks ? PyLong_AsLongLong(blocks.get()) : 0;
}

void record_level(const char* name, int64_t bytes) {
  stepscope_host_value(stepscope_str(name), stepscope_str("B"),
                       static_cast<int>(format::SeriesKind::level), static_cast<double>(bytes));
}

class MemoryWatch {
 public:
  explicit MemoryWatch(uint32_t recording) : recording(recording) {}

  bool before_step(PyObject* name) {
    static const int64_t* const last_resident = stepscope_host_last_resident();
    const int64_t resident = __atomic_load_n(last_resident, __ATOMIC_RELAXED);
    // Once there is a leak, it may fill free blocks for a while, and readings between the loops
    // tell in which of them it grows.
    const bool turns = std::exchange(name_, name) != name;
    ++edges_;
    const bool is_stale = edges_ - read_at_ > edges_ / kReadingsPerAge;
    if (std::abs(resident - resident_) >= kNoticeableMove || is_in_doubt() ||
        (censuses_.count() > 0 && (turns || is_stale)))
      read(resident);
    for (Source& source : sources_) {
      if (source.level) source.watch.add(*source.level);
    }
    look_at_filling();
    if (std::ranges::any_of(sources_, [](const Source& own) { return own.watch.is_due(); }))
        [[unlikely]] {
      return consider_census(name);
    }
    return true;
  }

  void note(std::string_view counter, double bytes) {
    auto source = std::ranges::find(sources_, counter, &Source::name);
    if (source == sources_.end()) source = sources_.insert(source, {std::string(counter)});
    source->level = bytes;
  }

  const uint32_t recording;

 private:
  enum : uint8_t { kHeld, kFree, kFilled, kOfHost };  // devices' sources follow

  struct Source {
    std::string name;
    watch::GrowthWatch watch{limit::kGrowthForCensus};
    std::optional<double> level;
  };

  [[nodiscard]] bool is_in_doubt() const {
    return std::ranges::any_of(std::span(sources_).first(kOfHost),
                               [](const Source& own) { return own.watch.is_in_doubt(); });
  }

  // A leak fills mapped pages too, under an allocator that reserves them ahead as mimalloc does.
  // Unlike a buffer, it gains an object in each step.
  void look_at_filling() {
    watch::GrowthWatch& filling = sources_[kFilled].watch;
    if (!filling.is_due() && (!filling.is_in_doubt() || objects_at_ > 0)) return;
    if (filling.is_due() && is_filled_by_objects_) return;
    const int64_t objects = count_objects();
    is_filled_by_objects_ = objects_at_ > 0 && objects - objects_ >= edges_ - objects_at_;
    objects_ = objects;
    objects_at_ = edges_;
    if (filling.is_due() && !is_filled_by_objects_) filling.note_census();
  }

  void read(int64_t resident) {
    const int64_t now = os::monotonic_ns();
    const int64_t rate = censuses_.count() > 0 ? kTimePerCreditInLeak : kTimePerCredit;
    const int64_t credit = std::min(credit_ + (now - credited_) / rate, kFirstCredit);
    if (credit < 0 && !is_in_doubt()) return;
    const stepscope_held memory = stepscope_host_held_memory(0);
    credited_ = os::monotonic_ns();
    credit_ = credit - (credited_ - now);
    resident_ = resident;
    read_at_ = edges_;
    if (memory.own < 0) return;
    const int64_t spare = std::max<int64_t>(memory.heap_free, 0);
    // Pages of a buffer that was made empty become resident one by one, and that is no leak.
    const int64_t ahead = memory.mapped >= 0 ? memory.mapped - memory.own : most_ahead_;
    most_ahead_ = std::max(most_ahead_, ahead);
    const int64_t held = memory.own - spare;
    record_level("held_bytes", held);
    if (memory.heap_free >= 0) record_level("heap_free_bytes", memory.heap_free);
    if (memory.mapped >= 0) record_level("mapped_bytes", memory.mapped - spare);
    sources_[kHeld].level = static_cast<double>(held - (most_ahead_ - ahead));
    sources_[kFree].level = static_cast<double>(spare);
    sources_[kFilled].level = static_cast<double>(most_ahead_ - ahead);
  }

  // Two are compared best at the same place in the program.
  bool consider_census(PyObject* name) {
    const std::string called = to_string(name);
    if (os::monotonic_ns() < allowed_from_ ||
        (censuses_.count() > 0 && called != counted_in_ && ++waited_ < kLongestWaitForName))
      return true;
    counted_in_ = called;
    waited_ = 0;
    for (Source& source : sources_) source.watch.note_census();
    const stepscope_token pause =
        stepscope_host_pause_begin({format::kCensusScope.data(), format::kCensusScope.size()});
    std::optional<format::Census> census = censuses_.take();
    if (census) {
      for (const auto& [its_name, count] : step_counts())
        census->steps[its_name] = count - std::exchange(steps_[its_name], count);
      store_census(format::kCensusPrefix, *census);
    }
    stepscope_host_pause_end(pause, 1);
    allowed_from_ = !census              ? INT64_MAX
                    : census->number > 0 ? os::monotonic_ns() + kPausePerCensus * census->duration
                                         : 0;
    return PyErr_Occurred() == nullptr;
  }

  std::vector<Source> sources_{
      {"host"},
      {"free", watch::GrowthWatch(limit::kLeastFragmented / limit::kLeastGrowth / 2)},
      {"filled"}};
  const PyObject* name_ = nullptr;  // only compared
  int64_t edges_ = 0;
  int64_t read_at_ = 0;
  int64_t resident_ = 0;
  int64_t credit_ = kFirstCredit;
  int64_t credited_ = 0;
  int64_t most_ahead_ = 0;
  int64_t objects_ = 0;
  int64_t objects_at_ = 0;  // an edge
  bool is_filled_by_objects_ = false;

  Censuses censuses_;
  std::map<std::string, double> steps_;
  std::string counted_in_;
  int64_t waited_ = 0;
  int64_t allowed_from_ = 0;
};

bool is_busy = false;  // a census lets other threads run

MemoryWatch* current_watch() {
  static MemoryWatch* current = nullptr;
  const uint32_t recording = __atomic_load_n(recording_flag, __ATOMIC_RELAXED);
  if (recording == 0 || is_busy) return nullptr;
  if (current == nullptr || current->recording != recording)
    delete std::exchange(current, new MemoryWatch(recording));
  return current;
}

}  // namespace

bool watch_memory(PyObject* step_name) {
  try {
    MemoryWatch* watch = current_watch();
    if (watch == nullptr) return true;
    is_busy = true;
    const bool fine = watch->before_step(step_name);
    is_busy = false;
    return fine;
  } catch (const std::bad_alloc&) {
    return PyErr_Occurred() == nullptr;  // it stays busy, and so is off
  }
}

void note_device_level(std::string_view counter, double bytes) {
  if (MemoryWatch* watch = current_watch()) watch->note(counter, bytes);
}

}  // namespace stepscope::python
