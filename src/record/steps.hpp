#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "record/producer.hpp"
#include "record/recent_steps.hpp"
#include "record/step_counters.hpp"

namespace stepscope::record {

// Numbers the process's steps and knows which are open. The writer never takes its lock.
class Steps {
 public:
  using Number = std::optional<int64_t>;
  using Time = std::optional<int64_t>;  // on the monotonic clock
  using Summary = std::vector<std::pair<std::string, double>>;

  uint64_t begin(Producer& producer, std::string_view name, Number number);
  // Returns its name, or nothing if it was not open.
  std::string end(Producer& producer, uint64_t token, bool withdrawn, Time dated_back = {});
  void mark(Producer& producer, std::string_view name, Number number);

  // For a step that stepscope has inferred. The program's first own step withdraws those that are
  // open, and no other begins in that recording.
  uint64_t begin_inferred(Producer& producer, std::string_view name, Number number,
                          Time dated_back);
  static inline constinit std::atomic<bool> program_marks = false;

  void keep_scopes_every(int64_t steps);

  // An empty name takes any; `producer` is null while off.
  void set_number(Producer* producer, std::string_view name, int64_t number);

  Number open_number(const Producer& producer, std::string_view name);
  Summary summary();

  // When a thread ends.
  void forget_marks(uint64_t track);

  // When a recording ends, and when the next one is of another run.
  void forget_open_steps();
  void forget_numbers();

  std::mutex mutex;                        // held across a fork
  std::atomic<int64_t> last_resident = 0;  // 0 while it is unknown

 private:
  struct Instant {
    uint64_t ticks = 0;
    int64_t monotonic = 0;
    bool dated_back = false;  // to `monotonic`

    [[nodiscard]] Time earlier() const { return dated_back ? Time(monotonic) : Time(); }
  };

  struct Name {
    int64_t next = 0;
    int64_t last_finished = 0;
    int64_t begun = 0;
    Instant last_end;
    RecentSteps recent;
  };

  struct Open {
    uint64_t token = 0;
    std::string name;
    Name* state = nullptr;
    int64_t number = 0;
    int64_t start = 0;
    bool marked = false;
    bool thinned = false;
    bool inferred = false;
  };
  using OpenStep = std::vector<Open>::iterator;

  static Instant now(const Producer& producer, Time dated_back = {}) {
    return {producer.ticks(), dated_back ? *dated_back : os::monotonic_ns(),
            dated_back.has_value()};
  }

  Name& state_of(std::string_view name);
  static void give_back_number(const Open& step);
  OpenStep innermost(uint64_t track, std::string_view name);
  int64_t next_number(std::string_view name, const Name& state);
  uint64_t open(Producer& producer, std::string_view name, Number number, unsigned flags,
                Instant time);
  void close(Producer& producer, OpenStep step, bool withdrawn, Instant time);
  void decide_on_scopes() const;
  void take_over(Producer& producer);

  int64_t scopes_every_ = 1;
  std::map<std::string, Name, std::less<>> names_;
  Name other_names_;
  std::map<std::string, int64_t, std::less<>> requested_numbers_;
  std::vector<Open> open_;
  std::optional<StepCounters> counters_;
};

}  // namespace stepscope::record
