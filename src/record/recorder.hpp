#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "record/measurements.hpp"
#include "record/session.hpp"
#include "record/steps.hpp"

namespace stepscope::record {

// A number for each recording, and 0 while off.
extern constinit std::atomic<uint32_t> current_recording;

// Decides when and where this process records. A recording is first *armed*: it is on, but has no
// file or thread until its first event. Child processes and STEPSCOPE_RECORD begin that way.
class Recorder {
 public:
  // Never destroyed, as threads may record while the process exits.
  static Recorder& get();

  Sites sites;
  Steps steps;
  Measurements measurements;

  void arm_from_environment();
  void adopt(std::string_view lineage);

  // Throws StartError. An empty path picks the default. Returns `path` in full if STEPSCOPE_RECORD
  // has taken its place, and else nothing.
  std::string start(const std::filesystem::path& path);
  void stop(const format::Ending& ending);
  void stop_probes(bool with_drivers);

  // Call when a driver comes into use. Exit handlers run last to first, so ours precedes its own.
  static void leave_drivers_before_exit();

  // What a thread records into; null if nothing. With `open`, opens an armed recording.
  std::pair<std::shared_ptr<Rings>, uint32_t> join(bool open);
  std::shared_ptr<Writer> writer();
  std::shared_ptr<Sampler> sampler();
  std::shared_ptr<DevicePoller> device_poller();
  std::filesystem::path run();
  uint64_t dropped();

  // For this and every later recording. False if it is known already.
  bool remember_property(const std::string& key, const std::string& value);

  std::string property(const std::string& key);

  void before_fork();
  void after_fork(bool in_child);

 private:
  std::filesystem::path choose_run(const std::filesystem::path& path) const;
  void arm(const std::filesystem::path& run);
  void open(bool create_now);
  void close(const format::Ending& ending);
  [[nodiscard]] bool is_worker() const;
  [[nodiscard]] bool has_joined_group() const;
  void hand_down();

  std::mutex mutex_;
  std::filesystem::path run_;  // of the current recording, or else the last
  std::optional<Lineage> parent_;
  std::optional<Lineage> handed_down_;
  std::unique_ptr<Session> session_;
  format::Properties properties_;
  std::string process_;
  uint32_t recordings_ = 0;
  int64_t started_ = 0;
  int64_t clock_offset_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace stepscope::record
