#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stepscope/stepscope.hpp>
#include <thread>

#include "os/mapping.hpp"
#include "support.hpp"

namespace stepscope::test {
namespace {

class Recovery : public RunTest {
 protected:
  // Runs `work` in a recording child, which dies of SIGKILL: its own, or one from `meanwhile`.
  void record_and_die(const std::function<void()>& work,
                      const std::function<void(pid_t)>& meanwhile = {}) const {
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      alarm(60);
      if (stepscope_start(run_path.c_str()) == 0) work();
      _exit(1);
    }
    if (meanwhile) meanwhile(child);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << status;
  }

  static void die_in_third_step() {
    {
      STEPSCOPE_STEP();
    }
    flush();
    {
      STEPSCOPE_STEP();
    }
    STEPSCOPE_STEP();
    STEPSCOPE_SCOPE("backward");
    STEPSCOPE_SCOPE("allreduce");
    kill(getpid(), SIGKILL);
  }
};

TEST_F(Recovery, NamesWhatWasOpenFromTheJournalAndThenTheTail) {
  record_and_die(die_in_third_step);
  for (int reading = 0; reading < 2; ++reading) {
    const read::Ending ending = open().processes().front()->ending;
    EXPECT_EQ(ending.state, read::State::killed);
    EXPECT_FALSE(ending.tail_may_be_missing);
    EXPECT_EQ(ending.open.at(0).step.value().number, 2);
    EXPECT_EQ(ending.open.at(0).scopes, (Lines{"backward", "allreduce"}));
    EXPECT_EQ(numbers(steps(), "step"), first_numbers(3));
    EXPECT_TRUE(std::filesystem::is_empty(journals));
  }
}

TEST_F(Recovery, AKillAtAnyMomentLosesAndRepeatsNoStep) {
  setenv("STEPSCOPE_INTERVAL_MS", "1", 1);
  const os::Mapping shared(sizeof(int64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS);
  const std::atomic_ref finished(*reinterpret_cast<int64_t*>(shared.data()));
  for (int64_t round = 0; round < 40; ++round) {
    run_path = root / std::to_string(round);
    finished = 0;
    record_and_die(
        [&] {
          STEPSCOPE_SCOPE("epoch");
          for (;; ++finished) {
            if (finished % 1000 == 999) flush();  // the ring never fills
            STEPSCOPE_STEP();
            STEPSCOPE_SCOPE("work");
          }
        },
        [&](pid_t child) {
          while (finished <= round * 150)
            std::this_thread::sleep_for(std::chrono::microseconds(20));
          kill(child, SIGKILL);
        });
    const read::Ending ending = open().processes().front()->ending;
    const int64_t stored = ending.last_finished.value().number + 1;
    ASSERT_TRUE(stored == finished || stored == finished + 1) << stored << " of " << finished;
    ASSERT_EQ(ending.open.at(0).scopes.at(0), "epoch");
    const Numbers seen = numbers(steps(), "step");
    ASSERT_GE(std::ssize(seen), stored);
    ASSERT_EQ(seen, first_numbers(seen.size()));
  }
}

// The loop is nearly always inside a step's edge, which holds a lock.
TEST_F(Recovery, ASignalHandlerMayForkAndExit) {
  for (int round = 0; round < 20; ++round) {
    run_path = root / std::to_string(round);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      alarm(60);
      if (stepscope_start(run_path.c_str()) != 0) _exit(1);
      static_cast<void>(std::signal(SIGVTALRM, [](int /*signal*/) {
        // NOLINTBEGIN(bugprone-signal-handler,concurrency-mt-unsafe): as programs do
        if (fork() == 0) _exit(0);
        wait(nullptr);
        std::exit(7);
        // NOLINTEND(bugprone-signal-handler,concurrency-mt-unsafe)
      }));
      for (int step = 0;; ++step) {
        STEPSCOPE_STEP();
        const itimerval soon{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_usec = 500}};
        if (step == 1000) setitimer(ITIMER_VIRTUAL, &soon, nullptr);
      }
    }
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 7) << status;
    const read::Ending ending = open().processes().front()->ending;
    EXPECT_EQ(ending.exit_code, 7);
    EXPECT_GE(ending.last_finished.value().number, 999);
  }
}

TEST_F(Recovery, SurvivesMuchOpenState) {
  setenv("STEPSCOPE_INTERVAL_MS", "3600000", 1);
  record_and_die([] {
    std::vector<Span> requests(300);
    const std::string prompt(4000, 'x');
    for (Span& request : requests) request = begin("request", {.args = {{"prompt", prompt}}});
    die_in_third_step();
  });
  EXPECT_EQ(numbers(steps(), "step"), first_numbers(3));
}

TEST_F(Recovery, ADeletedRunDoesNotComeBackInItsSuccessor) {
  record_and_die(die_in_third_step);
  std::filesystem::remove_all(run_path);
  start(run_path);
  mark_step("fresh");
  stop();
  EXPECT_EQ(lines(steps(), {"attempt", "step_name"}), Lines{"1 fresh"});
}

}  // namespace
}  // namespace stepscope::test
