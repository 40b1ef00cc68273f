// The first step in which a metric was NaN or infinite.
#include <cmath>

#include "diagnose/detectors.hpp"
#include "diagnose/wording.hpp"

namespace stepscope::diagnose {

// One finding for all metrics, as the later ones follow from the first.
void find_nonfinite(const read::RankView& view, const RankFacts& rank, Findings& findings) {
  std::vector<const BadValue*> bad;
  for (const read::Process* process : view.processes()) {
    for (const auto& [name, value] : rank.processes.at(process).bad_values) bad.push_back(&value);
  }
  if (bad.empty()) return;
  // Within a step, the program's own name for its loss says more than ours.
  std::ranges::sort(bad, {}, [](const BadValue* value) {
    return std::tuple(value->step != nullptr ? value->step->start : value->first_time,
                      value->metric == "backpropagated_loss", value->first_time);
  });
  const BadValue& first = *bad.front();
  const std::string metric(first.metric);
  Finding finding{
      .kind = "nonfinite_metric",
      .summary = metric + " was first " + (std::isnan(first.value) ? "NaN" : "infinite"),
      .advice =
          "Look at that step's batch and learning rate, and resume from a checkpoint"
          " before it. torch.autograd.detect_anomaly() finds the operator.",
      .evidence = {{"metric", metric}, {"count", static_cast<int64_t>(first.count)}}};
  if (first.step != nullptr) {
    finding.step_name = view.step_names()[first.step->name];
    finding.steps = {{first.step->number, first.step->number}};
    finding.summary += " in step " + std::to_string(first.step->number);
  }
  finding.summary += first.recovered ? ", and was finite again after " +
                                           say::count(first.count, "such value") + "."
                                     : ", and still was at the end.";
  if (bad.size() > 1)
    finding.summary += " " + say::count(bad.size() - 1, "other metric") + " followed.";
  findings.push_back(std::move(finding));
}

}  // namespace stepscope::diagnose
