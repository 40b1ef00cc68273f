#include <sys/wait.h>
#include <unistd.h>

#include <map>
#include <stepscope/stepscope.hpp>
#include <thread>

#include "support.hpp"

namespace stepscope::test {
namespace {

using Threads = RunTest;
using Counts = std::map<std::string, size_t>;

Counts count(const Lines& rows) {
  Counts counts;
  for (const std::string& row : rows) ++counts[row];
  return counts;
}

void one_step() {
  STEPSCOPE_STEP();
  STEPSCOPE_SCOPE("outer");
  const Scope unregistered("inner");
}

// Threads that record until it is destroyed. They get only so far ahead of the test, or a reader
// that is slower than they are would never finish.
class Background {
 public:
  explicit Background(int threads) {
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back([this](const std::stop_token& token) {
        while (!token.stop_requested()) {
          const bool is_ahead = steps_ >= last_step_;
          if (!is_ahead) one_step();
          if (is_ahead || ++steps_ % 16 == 0)
            std::this_thread::sleep_for(std::chrono::microseconds(50));
        }
      });
    }
  }

  void await_progress() const {
    const int from = steps_;
    last_step_ = from + kLongestLead;
    while (steps_ < from + 40) std::this_thread::yield();
  }

 private:
  static constexpr int kLongestLead = 5000;

  std::atomic<int> steps_ = 0;
  mutable std::atomic<int> last_step_ = kLongestLead;
  std::vector<std::jthread> threads_;
};

TEST_F(Threads, EachKeepsItsNestingAndNoStepNumberRepeats) {
  setenv("STEPSCOPE_INTERVAL_MS", "1", 1);
  start(run_path);
  Counts expected;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 16; ++i) {
    const std::string name = std::to_string(i);
    expected[name + " step outer 0"] = expected[name + " step inner 1"] = 1000;
    threads.emplace_back([name] {
      name_thread(name);
      for (int step = 0; step < 1000; ++step) one_step();
    });
  }
  threads.clear();
  stop();
  EXPECT_EQ(count(lines(scopes(), {"thread", "step_name", "name", "depth"})), expected);
  Numbers seen = numbers(steps(), "step");
  std::ranges::sort(seen);
  EXPECT_EQ(seen, first_numbers(16'000));
}

TEST_F(Threads, ShortLivedOnesGiveTheirRingsBack) {
  constexpr size_t kThreads = 8500;  // more than a journal has lanes
  start(run_path);
  for (size_t made = 0; made < kThreads; flush()) {
    std::vector<std::jthread> batch;
    for (; batch.size() < 250; ++made) batch.emplace_back([] { STEPSCOPE_SCOPE("brief"); });
  }
  stop();
  EXPECT_EQ(count(lines(scopes(), {"track"})).size(), kThreads);
  EXPECT_EQ(dropped(), 0U);
}

TEST_F(Threads, RecordingStartsAndStopsUnderThem) {
  constexpr size_t kRecordings = 30;
  const Background background(3);
  for (size_t i = 0; i < kRecordings; ++i) {
    start(run_path);
    background.await_progress();
    stop();
  }
  const read::Run run = open();
  ASSERT_EQ(run.processes().size(), kRecordings);
  for (const read::Process* process : run.processes()) {
    EXPECT_EQ(process->ending.state, read::State::finished);
    EXPECT_TRUE(process->ending.last_finished);
  }
  Counts seen = count(lines(tables::scopes_table(run, {}), {"name", "depth"}));
  seen.erase("inner 0");  // its parent began before the recording
  EXPECT_EQ(seen.erase("outer 0") + seen.erase("inner 1"), 2U);
  EXPECT_EQ(seen, Counts{});
  EXPECT_EQ(run.warnings(), Lines{});
}

TEST_F(Threads, AForkedChildRecordsOnlyItsOwnWork) {
  start(run_path);
  Counts expected{{std::to_string(getpid()) + " parent 0", 1}};
  {
    const Background background(2);
    STEPSCOPE_SCOPE("parent");
    for (int i = 0; i < 20; ++i) {
      background.await_progress();
      const pid_t child = fork();
      ASSERT_GE(child, 0);
      if (child == 0) {
        alarm(60);
        {
          STEPSCOPE_SCOPE("child");
        }
        if (i % 2 == 0) stop();
        _exit(0);
      }
      int status = -1;
      waitpid(child, &status, 0);
      ASSERT_EQ(status, 0);
      expected[std::to_string(child) + " child 0"] = 1;
    }
  }
  stop();
  Counts seen = count(lines(scopes(), {"pid", "name", "depth"}));
  seen.erase(std::to_string(getpid()) + " outer 0");
  seen.erase(std::to_string(getpid()) + " inner 1");
  EXPECT_EQ(seen, expected);
  const read::Run run = open();
  EXPECT_EQ(run.attempts().size(), 1U);
  EXPECT_EQ(std::ranges::count_if(run.processes(), &read::Process::worker), 20);
}

TEST_F(Threads, ALiveRunShowsEachStepOnce) {
  setenv("STEPSCOPE_INTERVAL_MS", "1", 1);
  for (int round = 0; round < 10; ++round) {
    run_path = root / std::to_string(round);
    start(run_path);
    {
      const Background background(1);
      const std::jthread flusher([](const std::stop_token& token) {
        while (!token.stop_requested()) flush();
      });
      for (int reading = 0; reading < 10; ++reading) {
        background.await_progress();
        const Numbers seen = numbers(steps(), "step");
        ASSERT_TRUE(seen == first_numbers(seen.size()))
            << seen.size() << " rows, up to step " << seen.back();
      }
    }
    stop();
  }
}

TEST_F(Threads, MarksOnALaterThreadDoNotCoverEarlierSteps) {
  start(run_path);
  for (int epoch = 0; epoch < 2; ++epoch) {
    std::thread([] {
      mark_step();
      mark_step();
    }).join();
  }
  stop();
  const tables::Table table = steps();
  const Numbers starts = numbers(table, "start_ns");
  EXPECT_EQ(std::ranges::count(starts, starts.at(0)), 1);
  EXPECT_EQ(numbers(table, "step"), first_numbers(4));
}

}  // namespace
}  // namespace stepscope::test
