// One function for each kind of finding, in the order in which they take time out of a ledger.
#pragma once

#include "diagnose/ledger.hpp"
#include "predict/window_replay.hpp"
#include "steptable/line_times.hpp"

namespace stepscope::diagnose {

void find_gpu_throttling(Ledger& ledger);
void find_contention(Ledger& ledger);  // and throttling of the CPU
void find_pauses(Ledger& ledger);      // gc, compile and checkpoint
// Makes no finding: it takes out what steps cost for doing more work.
void allow_for_work(Ledger& ledger);
void find_input_wait(Ledger& ledger);
void find_slowdowns(Ledger& ledger);
void find_stalls(Ledger& ledger);
// `times` are of the ledger's loop before anything was taken, and `whole` is the table's own.
void find_settings(Ledger& ledger, std::span<const LineTime> times);
void find_steady_lines(Ledger& ledger, const Loop& whole, std::span<const LineTime> times);
// Makes no finding: it gives a drift of the passes its cause.
void name_growing_state(const read::Process& process, Findings& findings);
void find_steady_faults(Ledger& ledger);
void find_device_wait(Ledger& ledger);

// Reports what those samples stand for, if that is `least` of a usual step, and takes it out.
Finding* report_sampled(Ledger& ledger, Kind kind, const char* cause,
                        std::span<const LineTime> times, double least);
// Fills in `where` and `stacks` from the line with the most time.
void place_by_samples(Finding& finding, const read::Process& process,
                      std::span<const LineTime> times);

void find_frequent_evaluation(const RankFacts& rank, double run_ns, Findings& findings);
void find_start_up(const read::RankView& view, const RankFacts& rank, Findings& findings);

// Turns the costs of the ledger's findings into gains, and drops those that have none. `loop` is
// the table's own.
void replay_without_each(const Ledger& ledger, const RankFacts& rank, const Loop& loop,
                         Findings& findings);

// The steps of one name make two loops if some have been thinned.
struct DiagnosedLoop {
  DiagnosedLoop(const Loop& loop, size_t first_finding);

  const read::Process* process;
  std::string_view name;
  bool thinned;
  double steps;
  format::Range numbers;
  double mean_ns;
  size_t first_finding;
  size_t finding_count = 0;
};
void extend_to_thinned_steps(std::span<const DiagnosedLoop> loops, Findings& findings);

// Their costs are those of one step, and they list none.
Findings find_in_kernels(const predict::WindowReplay& window);

// These cost no step any time, and need no ledger. `loop` is the rank's main one.
void find_memory_growth(const RankFacts& rank, const Loop& loop, Findings& findings);
void find_growth_in_workers(const RankFacts& rank, const Loop& loop, Findings& findings);
void find_nonfinite(const read::RankView& view, const RankFacts& rank, Findings& findings);

// Returns the step that hung, if an exception has since ended it.
const read::Step* find_hang(const read::RankView& view, const RankFacts& rank, Findings& findings);

}  // namespace stepscope::diagnose
