// Time that the machine took.
#include "wording/phrases.hpp"

namespace stepscope::wording {
namespace {

// The summary is only its first words.
Words machine_cause(const Finding& finding) {
  const std::string cause = text(finding, "cause");
  if (cause == "run_queue") {
    return {
        "The loop waited for a free core",
        "Give the job cores of its own, or run fewer threads, loader workers and other processes."};
  }
  if (cause == "swapping") {
    return {"The loop waited for swapped memory",
            "Free memory on this host, or ask for more: it is swapping."};
  }
  if (cause == "steal") {
    return {"The hypervisor gave the core to another machine",
            "Move to a virtual machine with dedicated cores."};
  }
  if (cause == "suspended") {
    return {"No thread of the process ran",
            "Look for what stops it: a signal, a debugger, a scheduler or the hypervisor."};
  }
  return {cause == "cgroup"
              ? "The cgroup's CPU quota held the loop back"
              : (finding.text("reason") == "heat" ? "Heat or a fault" : "Its power limit") +
                    (" lowered the clock of " + cause) + " from " +
                    number(finding, "full_clock_mhz") + " to " + number(finding, "clock_mhz") +
                    " MHz, which held the loop back",
          advice_on_throttling(cause)};
}

}  // namespace

std::string advice_on_throttling(std::string_view cause) {
  if (cause == "cgroup")
    return "Raise the container's CPU limit, or use fewer threads and loader workers.";
  return "Check its cooling and power limit: `nvidia-smi -q -d PERFORMANCE` names the reason.";
}

Words of_machine(const Finding& finding) {
  Words words = machine_cause(finding);
  const double all = static_cast<double>(finding.cost) + finding.number("under_straggler_ns");
  words.summary +=
      " " + when(finding) + ", for " + say::time(all) + " in all. It is the machine, not the code.";
  return words;
}

}  // namespace stepscope::wording
