// The exported functions that start and stop recording, and the hooks for load, fork and exit.
#include <pthread.h>

#include <cstdio>
#include <cstdlib>

#include "record/boundary.hpp"
#include "record/problem.hpp"
#include "record/recorder.hpp"
#include "record/turns.hpp"
#include "secrets/mask.hpp"

void stepscope::record::switch_off_after_exception() noexcept {
  if (current_recording.exchange(0) == 0) return;
  static_cast<void>(std::fputs(
      "stepscope: recording has stopped for lack of memory. The program goes on.\n", stderr));
}

namespace {

using namespace stepscope;
using namespace stepscope::record;

thread_local std::string start_error;

// What this thread could not write for lack of room is tried again once there is some.
bool flush_with_backlog(bool even_without) {
  const auto patience = even_without ? Writer::kFlushPatience : Writer::kStopPatience;
  const std::shared_ptr<Writer> writer = Recorder::get().writer();
  if (!writer) return true;
  if (const auto poller = even_without ? Recorder::get().device_poller() : nullptr) poller->flush();
  Producer* producer = this_thread.producer != nullptr ? Producer::ready(true) : nullptr;
  if (producer != nullptr && !producer->write_backlog() &&
      !(writer->flush(patience) && producer->write_backlog())) {
    return false;
  }
  return !even_without || writer->flush(patience);
}

void stop(const format::Ending& ending, bool exiting = false) noexcept {
  guarded([&] {
    if (exiting) Recorder::get().stop_probes(false);
    flush_with_backlog(false);
    Recorder::get().stop(ending);
  });
}

void at_exit(const format::Ending& ending) noexcept {
  if (!Shield::is_up()) {
    stop(ending, true);
  } else if (const Producer* producer = this_thread.producer;
             producer != nullptr && current_recording != 0 &&
             this_thread.cursor.recording == current_recording) {
    guarded([&] { producer->shared().journal.note_ending(ending); });  // a reader saves the rest
  }
}

void set_property(const std::string& key, const std::string& value) {
  if (!Recorder::get().remember_property(key, value)) return;
  if (Producer* producer = Producer::ready(true)) producer->add_property(key, value);
}

std::string masked(stepscope_text error) {
  return secrets::Mask::of_this_process().message(view(error));
}

void before_fork() {
  if (!Shield::is_up()) Recorder::get().before_fork();
}

void after_fork(bool in_child) {
  if (!Shield::is_up()) {
    Recorder::get().after_fork(in_child);
  } else if (in_child) {
    current_recording = 0;
    this_thread = {};
  }
}

// The library is never unloaded, so these hooks stay valid.
[[gnu::constructor]] void on_load() {
  pthread_atfork(before_fork, [] { after_fork(false); }, [] { after_fork(true); });
#ifdef __GLIBC__
  on_exit([](int status, void* /*unused*/) { at_exit({.exit_code = status & 0xff}); }, nullptr);
#else
  std::atexit([] { at_exit({}); });
#endif
  choose_annotations();
  try {
    Recorder::get().arm_from_environment();
  } catch (const StartError& problem) {
    warn(std::string(problem.what()) + ". The program goes on unrecorded.");
  }
}

}  // namespace

int stepscope_start(const char* path) noexcept {
  const Shield shield;
  try {
    choose_annotations();
    const std::string overridden = Recorder::get().start(path == nullptr ? "" : path);
    if (!overridden.empty()) set_property(std::string(format::kAskedPathProperty), overridden);
    return 0;
  } catch (const StartError& problem) {
    start_error = problem.what();
    return problem.code();
  } catch (const std::exception& problem) {
    start_error = problem.what();
    return ENOMEM;
  }
}

const char* stepscope_start_error() noexcept { return start_error.c_str(); }

void stepscope_stop() noexcept { stop({}); }

int stepscope_flush() noexcept {
  return guarded([] { return flush_with_backlog(true) ? 1 : 0; });
}

int stepscope_enabled() noexcept { return current_recording != 0 ? 1 : 0; }

const uint32_t* stepscope_enabled_flag() noexcept {
  static constexpr uint32_t kAlways = 1;
  return annotating() || Turns::get() != nullptr ? &kAlways : stepscope_host_recording_number();
}

const uint32_t* stepscope_host_recording_number() noexcept {
  static_assert(sizeof current_recording == sizeof(uint32_t));
  return reinterpret_cast<const uint32_t*>(&current_recording);
}

const uint32_t* stepscope_host_requests() noexcept {
  return reinterpret_cast<const uint32_t*>(&requests);
}

size_t stepscope_run_path(char* buffer, size_t size) noexcept {
  return guarded([&] {
    return static_cast<size_t>(std::snprintf(buffer, size, "%s", Recorder::get().run().c_str()));
  });
}

void stepscope_host_capture_path(char* buffer, size_t size) noexcept {
  guarded([&] {
    const auto writer = Recorder::get().writer();
    std::snprintf(buffer, size, "%s", writer ? writer->capture().c_str() : "");
  });
}

void stepscope_host_property(stepscope_text key, stepscope_text value) noexcept {
  guarded([&] {
    const bool quotes_error = value.size > 0 && secrets::Mask::quotes_errors(view(key));
    set_property(std::string(view(key)), quotes_error ? masked(value) : std::string(view(value)));
  });
}

void stepscope_host_summary(stepscope_summary_visitor visit, void* context) noexcept {
  guarded([&] {
    Steps::Summary summary = Recorder::get().steps.summary();
    summary.emplace_back("dropped", static_cast<double>(Recorder::get().dropped()));
    for (const auto& [key, value] : summary) visit(context, {key.data(), key.size()}, value);
  });
}

void stepscope_host_stop(stepscope_text exception, const int* exit_code) noexcept {
  guarded([&] {
    format::Ending ending{.message = exception.size > 0 ? masked(exception) : ""};
    if (!ending.message.empty()) ending.state = format::EndState::exception;
    if (exit_code != nullptr) ending.exit_code = *exit_code & 0xff;
    stop(ending);
  });
}

void stepscope_host_adopt(stepscope_text lineage) noexcept {
  guarded([&] { Recorder::get().adopt(view(lineage)); });
}

void stepscope_host_pause_threads() noexcept {
  guarded([] {
    if (const auto sampler = Recorder::get().sampler()) sampler->pause();
    if (const auto writer = Recorder::get().writer()) writer->pause();
  });
}

void stepscope_host_resume_threads() noexcept {
  guarded([] {
    if (const auto sampler = Recorder::get().sampler()) sampler->resume();
    if (const auto writer = Recorder::get().writer()) writer->resume();
  });
}
