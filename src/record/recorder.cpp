#include "record/recorder.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "probe/library.hpp"
#include "record/boundary.hpp"
#include "record/problem.hpp"
#include "record/settings.hpp"

namespace stepscope::record {

constinit std::atomic<uint32_t> current_recording = 0;

namespace {

namespace fs = std::filesystem;

constexpr const char* kRecordVariable = "STEPSCOPE_RECORD";

// One spelling for each directory, which also holds after the program changes its own.
fs::path resolve(std::string path) {
  if (const std::string home = environment("HOME");
      !home.empty() && (path == "~" || path.starts_with("~/"))) {
    path.replace(0, 1, home);
  }
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (error) throw StartError(error.value(), "cannot record into " + path + ": " + error.message());
  fs::path run = fs::weakly_canonical(absolute, error);
  if (error) run = absolute.lexically_normal();
  return run.has_filename() ? run : run.parent_path();
}

void export_variable(const char* name, const std::string& value) {
  if (environment(name) != value) setenv(name, value.c_str(), 1);
}

}  // namespace

Recorder& Recorder::get() {
  static auto* const recorder = new Recorder;
  return *recorder;
}

void Recorder::arm_from_environment() {
  const std::scoped_lock lock(mutex_);
  const char* chosen = std::getenv(kRecordVariable);
  if (chosen != nullptr && *chosen == '\0') return;
  parent_ = Lineage::decode(environment(kLineageVariable));
  if (chosen == nullptr && !parent_) return;
  arm(choose_run({}));
  if (!parent_) hand_down();
}

void Recorder::adopt(std::string_view lineage) {
  const std::scoped_lock lock(mutex_);
  const std::optional<Lineage> parent = Lineage::decode(lineage);
  if (parent && parent_ && parent->encode() == parent_->encode()) return;
  close({});
  parent_ = parent;
  if (!parent_) return;
  export_variable(kLineageVariable, parent_->encode());
  arm(parent_->run);
}

fs::path Recorder::choose_run(const fs::path& path) const {
  if (const std::string chosen = environment(kRecordVariable); !chosen.empty()) {
    const fs::path run = resolve(chosen);
    export_variable(kRecordVariable, run);
    return run;
  }
  if (!path.empty()) return resolve(path);
  if (current_recording != 0) return run_;
  return parent_ ? parent_->run : resolve(fs::path(kDefaultFolder) / program_name());
}

void Recorder::arm(const fs::path& run) {
  if (parent_ && parent_->run != run) parent_.reset();
  // Recordings of one process in one run are one attempt, so their steps go on counting.
  if (run != run_) steps.forget_numbers();
  run_ = run;
  started_ = os::monotonic_ns();
  clock_offset_ = os::wall_ns() - started_;
  dropped_ = 0;
  current_recording = ++recordings_;
}

bool Recorder::is_worker() const {
  return parent_ && parent_->pid != getpid() && parent_->rank == launcher_rank();
}

// It is then a rank, even if it began as a worker, and its children are its own workers.
bool Recorder::has_joined_group() const {
  const auto group = properties_.find("group");
  return group != properties_.end() && group->second.ends_with(" " + std::to_string(getpid()));
}

void Recorder::hand_down() {
  if (process_.empty()) process_ = to_hex(random_id());
  handed_down_ = Lineage{.process = process_,
                         .rank = launcher_rank(),
                         .boot_id = os::boot_id(),
                         .pid = getpid(),
                         .clock_offset = clock_offset_,
                         .run = run_};
  export_variable(kLineageVariable, handed_down_->encode());
}

void Recorder::open(bool create_now) {
  if (parent_ && parent_->boot_id == os::boot_id()) clock_offset_ = parent_->clock_offset;
  if (process_.empty()) process_ = to_hex(random_id());
  const bool worker = is_worker();
  Session::Plan plan{.run = run_,
                     .properties = properties_,
                     .worker = worker,
                     .clock_offset = clock_offset_,
                     .started = started_,
                     .create_now = create_now,
                     .gave_up = [recording = recordings_] {
                       uint32_t expected = recording;
                       current_recording.compare_exchange_strong(expected, 0);
                     }};
  plan.properties["process"] = process_;
  if (parent_) plan.properties["parent"] = parent_->process;
  try {
    session_ = std::make_unique<Session>(Session::open(std::move(plan), sites));
  } catch (...) {
    close({});
    throw;
  }
  steps.keep_scopes_every(session_->scopes_every);
  if (!worker || has_joined_group()) hand_down();
}

void Recorder::close(const format::Ending& ending) {
  current_recording = 0;
  sites.copy_to(nullptr);
  steps.forget_open_steps();
  handed_down_.reset();
  unsetenv(kLineageVariable);
  if (const auto session = std::move(session_)) {
    session->stop_probes(true);
    dropped_ = session->rings->journal.header().dropped;
    session->writer->stop(ending);
  }
}

std::string Recorder::start(const fs::path& path) {
  const std::scoped_lock lock(mutex_);
  const fs::path run = choose_run(path);
  // Paths that the program keeps apart stay apart: each gets captures and step numbers of its own.
  std::string asked = path.empty() || environment(kRecordVariable).empty() ? "" : resolve(path);
  const auto earlier = properties_.find(format::kAskedPathProperty);
  const bool asks_anew =
      earlier != properties_.end() && (run != run_ || (!asked.empty() && asked != earlier->second));
  std::error_code error;
  const bool same = current_recording != 0 && run == run_ && !asks_anew;
  if (same && session_ &&
      (session_->rings->bytes_written == 0 || fs::exists(session_->writer->capture(), error))) {
    return asked;
  }
  const bool existed = fs::exists(run, error);
  // Checked before the current recording is ended for it.
  fs::create_directories(run, error);
  if (!error && access(run.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) {
    throw StartError(error.value(), "cannot record into " + run.string() + ": " + error.message());
  }
  if (!same || session_) {
    close({});
    if (!existed || asks_anew) steps.forget_numbers();
    if (asks_anew) properties_.erase(earlier);
    arm(run);
    if (parent_) export_variable(kLineageVariable, parent_->encode());
  }
  if (!asked.empty()) properties_[std::string(format::kAskedPathProperty)] = asked;
  open(true);
  return asked;
}

void Recorder::stop(const format::Ending& ending) {
  const std::scoped_lock lock(mutex_);
  if (current_recording != 0 || session_) close(ending);
}

void Recorder::stop_probes(bool with_drivers) {
  const std::scoped_lock lock(mutex_);
  if (session_) session_->stop_probes(with_drivers);
}

void Recorder::leave_drivers_before_exit() {
  // Around NVML's start, and again once CUDA has started.
  static std::array<std::atomic<uint64_t>, 2> calls{};
  if (calls.at(probe::cuda::running() ? 1 : 0)++ >= 3) return;
  std::atexit([] {
    if (!Shield::is_up()) get().stop_probes(true);
  });
}

std::pair<std::shared_ptr<Rings>, uint32_t> Recorder::join(bool open) {
  const std::scoped_lock lock(mutex_);
  if (current_recording == 0) return {};
  if (!session_ && open) {
    try {
      this->open(false);
    } catch (const StartError& problem) {
      warn(std::string(problem.what()) + ". The program goes on unrecorded.");
    }
  }
  return {session_ ? session_->rings : nullptr, recordings_};
}

std::shared_ptr<Writer> Recorder::writer() {
  const std::scoped_lock lock(mutex_);
  return session_ ? session_->writer : nullptr;
}

std::shared_ptr<Sampler> Recorder::sampler() {
  const std::scoped_lock lock(mutex_);
  return session_ ? session_->sampler : nullptr;
}

std::shared_ptr<DevicePoller> Recorder::device_poller() {
  const std::scoped_lock lock(mutex_);
  return session_ ? session_->device_poller : nullptr;
}

fs::path Recorder::run() {
  const std::scoped_lock lock(mutex_);
  return current_recording == 0 ? fs::path() : run_;
}

uint64_t Recorder::dropped() {
  const std::scoped_lock lock(mutex_);
  return session_ ? session_->rings->journal.header().dropped.load() : dropped_;
}

bool Recorder::remember_property(const std::string& key, const std::string& value) {
  const std::scoped_lock lock(mutex_);
  const bool changed = std::exchange(properties_[key], value) != value;
  if (key == "group" && current_recording != 0 && is_worker() && has_joined_group()) hand_down();
  return changed;
}

std::string Recorder::property(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = properties_.find(key);
  return found != properties_.end() ? found->second : "";
}

void Recorder::before_fork() {
  mutex_.lock();
  probe::lock_drivers_for_fork();
  measurements.mutex.lock();
  sites.mutex.lock();
  steps.mutex.lock();
}

void Recorder::after_fork(bool in_child) {
  steps.mutex.unlock();
  sites.mutex.unlock();
  measurements.mutex.unlock();
  probe::unlock_drivers_after_fork(in_child);
  const std::scoped_lock lock(std::adopt_lock, mutex_);
  if (!in_child) return;

  // Leaked, not destroyed: its locks may be held by threads that this process does not have.
  if (const Session* session = session_.release()) {
    session->writer->abandon_in_child();
    if (session->sampler) session->sampler->abandon_in_child();
  }
  probe::cuda::abandon_in_child();
  measurements.abandon_in_child();
  properties_.erase(std::string(format::kAsyncDeviceProperty));
  sites.abandon_in_child();
  Producer::abandon_in_child();
  steps.forget_open_steps();
  steps.forget_numbers();
  process_.clear();
  if (handed_down_) parent_ = std::exchange(handed_down_, std::nullopt);
  if (current_recording != 0) arm(run_);
}

}  // namespace stepscope::record
