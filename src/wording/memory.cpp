// Memory that grows.
#include <array>

#include "wording/phrases.hpp"

namespace stepscope::wording {
namespace {

// By cause. A % stands for the holder.
constexpr std::array<std::pair<std::string_view, std::string_view>, 15> kAdviceOnMemory{{
    {"graph_kept",
     "Put loss.item() or tensor.detach() into %: a tensor that needs a gradient keeps its whole "
     "graph alive."},
    {"arrays_kept",
     "Keep only what you need of each, such as a running sum or the predicted classes, or clear % "
     "once it has been used."},
    {"device_arrays_kept",
     "Move them to the host with .cpu(), keep only what you need of each, or clear % once it has "
     "been used."},
    {"views_kept",
     "Put a copy into %, with .clone() or .copy(): a slice keeps all of the array that it was cut "
     "from."},
    {"array_grows",
     "It is made anew and larger in each step. Keep a running sum in %, or only its latest part."},
    {"hooks_kept", "Register that hook once, before the loop, or call remove() on its handle."},
    {"unbounded_cache",
     "Give % a bound, as functools.lru_cache(maxsize=...) does, or see why its keys never repeat."},
    {"objects_kept",
     "Write the entries of % out as they come, or keep only the latest, as "
     "collections.deque(maxlen=...) does."},
    {"foreign_objects_kept", "Close the objects in %, or drop them once they have been used."},
    {"uncollected_cycles",
     "Turn the collector on again with gc.enable(), or call gc.collect() now and then."},
    {"native_memory",
     "Look for a library that keeps something for each call or each new shape, such as a handle "
     "that is never closed. `memray run --native` finds its function."},
    {"heap_fragmentation",
     "Keep small results as Python numbers or in one array that is made beforehand, or set "
     "MALLOC_MMAP_THRESHOLD_=131072, so that large blocks go back to the system."},
    {"fragmentation",
     "Pad inputs to a few sizes, or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."},
    {"copy_on_write",
     "Keep the dataset's entries in one NumPy array, tensor or Arrow table: merely reading a "
     "Python object writes its reference count, and so copies its page."},
    {"worker_leak",
     "Look for what the dataset keeps of each sample, as each worker has its own copy of that. "
     "Bound it, or leave persistent_workers off."},
}};

std::string advice_on_memory(const Finding& finding) {
  const auto* found = std::ranges::find(kAdviceOnMemory, finding.text("cause"),
                                        [](const auto& entry) { return entry.first; });
  if (found == kAdviceOnMemory.end()) {
    return "Look for a container that gains an entry in each step. In Python, a longer run gets a "
           "census, which names it.";
  }
  std::string advice(found->second);
  const size_t gap = advice.find('%');
  return gap == std::string::npos ? advice
                                  : advice.replace(gap, 1, "`" + text(finding, "holder") + "`");
}

std::string size(const Finding& finding, std::string_view key) {
  return say::bytes(finding.number(key));
}

std::string with_article(const std::string& noun) {
  return (noun.find_first_of("aeioAEIO") == 0 ? "an " : "a ") + noun;
}

std::string say_holder(const Finding& finding) {
  const auto rate = [&](std::string_view key, const std::string& one, const std::string& several) {
    const double each = finding.number(key);
    if (each < 0.95) return "one " + one + " in " + say::number(std::round(1 / each)) + " steps";
    return say::number(std::round(each)) + " " + (each < 1.5 ? one : several) + " a step";
  };
  std::string said = " It is held by `" + text(finding, "holder") + "`, ";
  if (finding.has("graph_nodes_per_step")) {
    said +=
        "which keeps each step's autograd graph: " + rate("graph_nodes_per_step", "node", "nodes");
  } else if (finding.has("entries")) {
    said += with_article(text(finding, "holder_type"));
    said += finding.has("entries_per_step")
                ? " that gains " + rate("entries_per_step", "entry", "entries")
                : " of " + number(finding, "entries") + " entries";
  } else {
    said +=
        with_article(text(finding, "holder_type")) + " that holds " + size(finding, "holder_bytes");
  }
  if (finding.has("shape") && !finding.has("graph_nodes_per_step"))
    said += (finding.has("arrays_per_step") ? ", with arrays such as " : ", as ") +
            text(finding, "shape");
  if (finding.has("example")) said += ", in parts such as `" + text(finding, "example") + "`";
  if (finding.has("other_holders")) said += ". Also growing: " + text(finding, "other_holders");
  return said + ".";
}

std::string say_cause(const Finding& finding) {
  const std::string_view cause = finding.text("cause");
  if (cause == "fragmentation")
    return " Tensors hold " + size(finding, "allocated_bytes") + " of it: it is fragmenting.";
  if (cause == "heap_fragmentation") {
    return " It cannot give them back: the heap is fragmenting" +
           (finding.has("holder")
                ? ", between the arrays that `" + text(finding, "holder") + "` keeps."
                : ".");
  }
  if (cause == "copy_on_write") {
    return !finding.has("holder")
               ? ""
               : " `" + text(finding, "holder") + "` of " + text(finding, "dataset") + " has " +
                     number(finding, "entries") + " Python objects.";
  }
  if (cause == "uncollected_cycles")
    return " No variable holds it, and the garbage collector is off while cycles pile up.";
  if (cause == "native_memory") return " No variable of Python's holds it: it is native memory.";
  if (!finding.has("holder")) return "";
  return say_holder(finding) + (cause == "foreign_objects_kept"
                                    ? " They are an extension's, whose memory is native."
                                    : "");
}

std::string say_what_grows(const Finding& finding) {
  const std::string source = text(finding, "source");
  const std::string_view cause = finding.text("cause");
  if (cause == "heap_fragmentation") return "The freed blocks that malloc keeps grow";
  if (cause == "copy_on_write")
    return "The pages that the loader's workers copy from their parent grow";
  if (source == "workers") return "The memory that the loader's workers keep grows";
  if (source == "host") return "Memory on the host grows";
  return (cause == "fragmentation" ? "Reserved memory on " : "Allocated memory on ") + source +
         " grows";
}

}  // namespace

Words of_memory_growth(const Finding& finding) {
  const std::string step = finding.step_name == "step" ? "step" : finding.step_name + " step";
  std::string summary = say_what_grows(finding) + " by " + size(finding, "bytes_per_step") +
                        " in each " + step + ", from " + size(finding, "first_bytes") + " to " +
                        size(finding, "bytes") + " so far." + say_cause(finding);
  if (finding.has("steps_left"))
    summary += " At that rate it runs out in " + number(finding, "steps_left") + " more steps.";
  return {summary, advice_on_memory(finding), "leak"};
}

}  // namespace stepscope::wording
