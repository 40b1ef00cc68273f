// Hangs, and values that are no numbers.
#include "wording/phrases.hpp"

namespace stepscope::wording {
namespace {

std::string advice_on_hang(const Finding& finding) {
  if (finding.has("waited_for_rank")) {
    return "It was waiting for rank " + digits(finding, "waited_for_rank") + ", which " +
           text(finding, "that_rank") + " first: see how that one ended.";
  }
  if (finding.text("category") == "collective")
    return "Find the rank that is not in this collective: it has died, or took another branch.";
  if (finding.has("full_shm_bytes")) {
    return "Workers hand their batches over in /dev/shm, whose " +
           say::bytes(finding.number("full_shm_bytes")) +
           " are nearly full. Enlarge it, as with Docker's --shm-size, or use fewer workers.";
  }
  if (finding.has("worker")) {
    return "See in the worker's stack what it waits for. A forked worker inherits each lock as it "
           "is, so one that another thread held stays held: use multiprocessing_context=\"spawn\", "
           "or persistent_workers=True.";
  }
  if (finding.text("category") == "data") {
    return "Check the loader's workers and the storage. If it is waiting for work, give the scope "
           "cat=\"idle\".";
  }
  if (finding.where.empty()) {
    return "The line is unexplained. Record with `stepscope run` or start(auto=True), which stores "
           "every thread's stack.";
  }
  return "See in the threads' stacks what it waits for, and give that wait a timeout.";
}

}  // namespace

Words of_hang(const Finding& finding) {
  const std::string length = say::time(static_cast<double>(finding.cost));
  std::string summary = finding.text("state") == "running"
                            ? "No step has ended for " + length + ". It is stuck"
                            : "No step ended in its last " + length + ". It was stuck";
  if (!finding.steps.empty())
    summary += " " + text(finding, "position") + " step " + std::to_string(finding.steps[0].low);
  summary += (finding.scope.empty() ? "" : " inside " + finding.scope) + ".";
  if (finding.has("worker")) summary += " It waits for " + text(finding, "worker") + ".";
  if (finding.has("waiting_ranks"))
    summary += " " + count(finding, "waiting_ranks", "other rank") + " only waited for it.";
  const bool on_others = finding.has("waited_for_rank") || finding.text("category") == "collective";
  return {summary, advice_on_hang(finding),
          on_others                            ? "missing_rank"
          : finding.text("category") == "data" ? "stuck_loader"
                                               : "stuck"};
}

Words of_mismatch(const Finding& finding) {
  const auto side = [&](const std::string& prefix) {
    const auto more = static_cast<size_t>(finding.whole(prefix + "rank_count") - 1);
    return "ank " + digits(finding, prefix + "rank") +
           (more > 0 ? ", like " + say::count(more, "other") + "," : "") + " is in " +
           text(finding, prefix + "collective") +
           (finding.has(prefix + "group") ? " of group " + text(finding, prefix + "group") : "") +
           (finding.has(prefix + "where") ? " at " + text(finding, prefix + "where") : "");
  };
  const std::string summary = "R" + side("") + ", and r" + side("other_") + ". Neither can end.";
  if (finding.text("cause") == "uneven_inputs") {
    return {"Rank " + digits(finding, "rank") + " ran out of batches, and left the loop early. " +
                summary,
            "Give all ranks equally many batches, or put the loop inside DDP's join()."};
  }
  return {summary,
          "Make all ranks call the same collectives in the same order, with the same sizes: look "
          "for a branch on the rank or the data."};
}

Words of_nonfinite_metric(const Finding& finding) {
  std::string summary = text(finding, "metric") + " was first " + text(finding, "value");
  if (!finding.steps.empty()) summary += " in step " + std::to_string(finding.steps[0].low);
  summary += finding.text("pattern") == "episode"
                 ? ", and was finite again after " + count(finding, "count", "such value") + "."
                 : ", and still was at the end.";
  if (finding.whole("other_metrics") > 0)
    summary += " " + count(finding, "other_metrics", "other metric") + " followed.";
  return {summary,
          "Look at that step's batch and learning rate, and resume from a checkpoint before it. "
          "torch.autograd.detect_anomaly() finds the operator.",
          "divergence"};
}

}  // namespace stepscope::wording
