#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "record/pump.hpp"
#include "record/request_watch.hpp"

namespace stepscope::record {

// The thread that runs the pump. It is detached and nobody waits for it without a deadline, so a
// file system that hangs cannot hang the program.
class Writer : public std::enable_shared_from_this<Writer> {
 public:
  static constexpr std::chrono::seconds kFlushPatience{30};
  static constexpr std::chrono::seconds kStopPatience{5};

  struct Plan {
    int64_t interval_ms = 0;
    size_t scopes_cap = 0;                // in bytes; 0 for none
    std::filesystem::path dead_journals;  // where to look for some to save; empty for nowhere
    std::optional<RequestWatch> requests;
    std::function<void()> gave_up;
  };

  Writer(std::shared_ptr<Rings> rings, std::string_view checkpoint, std::filesystem::path capture,
         Plan plan);

  // With `create_now`, creates the capture on this thread. Throws StartError.
  void start(bool create_now);
  bool flush(std::chrono::seconds patience);
  void stop(const format::Ending& ending);

  // Ends the thread for the moment of a fork, if it is not stuck.
  void pause();
  void resume();
  void abandon_in_child() { pump_.abandon_in_child(); }

  [[nodiscard]] const std::filesystem::path& capture() const { return pump_.capture(); }

 private:
  int launch();
  void run();
  void serve();
  void save_dead_journals();
  int pump(bool everything, const std::optional<format::Ending>& ending);

  std::shared_ptr<Rings> rings_;
  Pump pump_;
  Plan plan_;
  int64_t next_pass_ = 0;
  bool warned_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool running_ = false;
  bool done_ = false;
  int64_t tid_ = 0;
  int pauses_ = 0;
  uint64_t flushes_asked_ = 0;
  uint64_t flushes_done_ = 0;
  int last_error_ = 0;
  std::optional<format::Ending> ending_;
};

}  // namespace stepscope::record
