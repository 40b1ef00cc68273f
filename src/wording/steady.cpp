// What costs in every step, or before the first.
#include "wording/phrases.hpp"

namespace stepscope::wording {
namespace {

Words of_line(const Finding& finding, const char* what, std::string advice) {
  const std::string from = text(finding, "called_from");
  return {what + (" takes " + time(finding, "each_ns")) + " of every step" +
              (finding.has("calls") ? ", most in " + text(finding, "calls") : "") + "." +
              (from == finding.where ? "" : " It is called from " + from + "."),
          std::move(advice)};
}

Words of_setting(const Finding& finding, std::string_view cause) {
  const std::string each = time(finding, "each_ns");
  if (cause == "anomaly_detection") {
    return {
        "Autograd's anomaly detection is on. Its tracebacks alone take " + each + " of every step.",
        "Remove torch.autograd.set_detect_anomaly(True), or the detect_anomaly() around the step."};
  }
  if (cause == "tracer") {
    return {"A tracer or debugger is on: " + text(finding, "function") + " takes " + each +
                " of every step.",
            "Run without the debugger, profiler or coverage tool, or remove the call of "
            "sys.settrace or sys.setprofile."};
  }
  if (cause == "launch_blocking") {
    return {"CUDA_LAUNCH_BLOCKING is set, so host and GPU take turns. The GPU is busy " +
                say::percent(finding.number("utilization")) + " of the time.",
            "Unset CUDA_LAUNCH_BLOCKING."};
  }
  if (cause == "page_faults" && finding.kind == Kind::overhead) {
    return {"Every step maps its memory again, in " +
                say::number(std::round(finding.number("page_faults"))) +
                " page faults that take about " + each + ".",
            "Reuse large arrays, or set MALLOC_TRIM_THRESHOLD_ and MALLOC_MMAP_THRESHOLD_ to "
            "4000000000, so that freed memory stays mapped."};
  }
  return {};
}

Words of_crowding(const Finding& finding, std::string_view cause) {
  const std::string cores = count(finding, "cores", "core");
  const std::string waited = "the loop waited for a core " + when(finding) + ".";
  if (cause == "too_many_threads") {
    return {
        "PyTorch runs " + digits(finding, "threads") + " threads on " + cores + ", and " + waited,
        "Lower torch.set_num_threads or OMP_NUM_THREADS to " + digits(finding, "cores") +
            " at most."};
  }
  if (cause == "too_many_workers") {
    return {"The loop shares " + cores + " with " +
                count(finding, "loader_workers", "loader worker") + ", and " + waited,
            "Lower the DataLoader's num_workers, or give the job more cores."};
  }
  return {"The program's other threads keep its " + cores + " busy, and " + waited,
          "Run fewer threads beside the loop, or give the job more cores."};
}

}  // namespace

Words of_steady_cause(const Finding& finding) {
  const std::string_view cause = finding.text("cause");
  if (finding.kind == Kind::straggler) return {};
  if (finding.has("cores")) return of_crowding(finding, cause);
  if (cause == "logging")
    return of_line(finding, "Logging",
                   "Log less often: in every 100th step, it costs a hundredth of that.");
  if (cause == "own_loader")
    return of_line(
        finding, "Getting a batch",
        "Make that line cheaper, or get the next batch in the background while a step runs.");
  if (cause == "side_work")
    return of_line(finding, "Work beside the model's",
                   "Do it once before the loop, less often, or in the background.");
  if (cause == "frequent_evaluation") {
    return {"Evaluation takes " + time(finding, "each_ns") + " every " +
                count(finding, "period_steps", "training step") + ".",
            "Evaluate a tenth as often, or on a tenth of the data."};
  }
  if (finding.kind == Kind::start_up) {
    const bool imports = cause == "slow_imports";
    return {(imports ? "Imports take " : "Setting up takes ") +
                say::time(static_cast<double>(finding.cost)) + " before a loop of " +
                time(finding, "loop_ns") + ", " + time(finding, "line_ns") + " of it on one line.",
            imports ? "Keep the environment on a local disk, with its .pyc files."
                    : "Save the result of that work, and load it in later runs."};
  }
  return of_setting(finding, cause);
}

}  // namespace stepscope::wording
