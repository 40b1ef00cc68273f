#include "read/operator_trace.hpp"

#include <algorithm>
#include <array>

#include "read/capture_bytes.hpp"
#include "read/json.hpp"
#include "read/json_cursor.hpp"
#include "read/trace_events.hpp"

namespace stepscope::read {
namespace {

using enum OperatorKind;

constexpr std::string_view kTorchStep = "ProfilerStep#";
constexpr std::string_view kClockMark = "stepscope clock";  // JAX counts from its own start
constexpr int64_t kLongest = int64_t{1} << 50;
constexpr int64_t kLatest = int64_t{1} << 61;

// The capitals are those of PyTorch 1.
std::optional<OperatorKind> torch_kind(std::string_view cat) {
  if (cat == "cpu_op" || cat == "Operator") return op;
  if (cat == "kernel" || cat == "Kernel") return kernel;
  if (cat.ends_with("_runtime") || cat.ends_with("_driver") || cat == "Runtime") return runtime;
  if (cat == "user_annotation") return annotation;
  if (cat == "gpu_memcpy" || cat == "Memcpy") return memcpy;
  if (cat == "gpu_memset" || cat == "Memset") return memset;
  return std::nullopt;
}

std::optional<int64_t> number_after(std::string_view text, std::string_view mark) {
  const size_t found = text.rfind(mark);
  if (found == std::string_view::npos) return std::nullopt;
  text.remove_prefix(found + mark.size());
  return to_whole_number(text.substr(0, text.find_first_not_of("0123456789")));
}

class Loader {
 public:
  explicit Loader(OperatorTrace& trace) : trace_(trace) { trace.texts.add(""); }

  void header(std::string_view key, std::string_view value) {
    JsonCursor json(value);
    if (key == "schemaVersion") trace_.framework = "torch";
    if (key == "host_name") trace_.host = unescape_json(value);
    if (key == "baseTimeNanoseconds") base_ = to_whole_number(value).value_or(0);
    if (key == "deviceProperties") json.array([&] { return device_properties(json); });
    if (key != "distributedInfo") return;
    json.object([&](std::string_view name) {
      std::string_view text;
      const bool valid = json.value(text);
      if (name == "rank") trace_.rank = to_whole_number(text);
      if (name == "world_size") trace_.world_size = to_whole_number(text);
      return valid;
    });
  }

  void event(const TraceEvent& event) {
    if (event.phase == "M") name_place(event);
    if (event.phase != "X") return;
    const auto kind = event.cat.empty() ? jax_kind(event) : torch_kind(event.cat);
    if (!kind) return;
    const auto start = microseconds_to_ns(event.ts);
    const auto duration = microseconds_to_ns(event.dur);
    if (!start || !duration || *duration < 0 || *duration > kLongest) {
      ++timeless_;
    } else if (event.name == kClockMark) {
      base_ = std::clamp<int64_t>(to_whole_number(event.args.unix_ns).value_or(0), 0, kLatest);
      base_ -= *start;
    } else {
      add(event, {.start = *start, .duration = *duration, .kind = *kind});
    }
  }

  // Returns how many events it had to leave out.
  size_t finish() {
    for (const auto& [place, index] : lanes_) {
      OperatorTrace::Lane& lane = trace_.lanes[index];
      const auto named = thread_names_.find(place);
      lane.name = named != thread_names_.end() ? named->second : "thread " + place.second;
    }
    base_ = std::clamp(base_, -kLatest, kLatest);
    for (Operator& own : trace_.operators) own.start += base_;
    timeless_ += std::erase_if(
        trace_.operators, [](const Operator& own) { return own.start < 0 || own.start > kLatest; });
    link_operators(trace_.operators, trace_.lanes.size());
    for (const Operator& own : trace_.operators) {
      trace_.times.include(own.start);
      trace_.times.include(own.end());
      trace_.has_device = trace_.has_device || own.on_device();
      trace_.has_launches =
          trace_.has_launches || (own.on_device() && own.parent != Operator::kNone);
    }
    return timeless_;
  }

 private:
  using Place = std::pair<std::string, std::string>;  // pid and tid, which need not be numbers

  bool device_properties(JsonCursor& json) {
    std::string_view id;
    std::string_view name;
    const bool valid = json.object([&](std::string_view key) {
      return key == "id" ? json.value(id) : key == "name" ? json.value(name) : json.skip();
    });
    if (const auto number = to_whole_number(id)) trace_.device_names[*number] = unescape_json(name);
    return valid;
  }

  void name_place(const TraceEvent& event) {
    std::string name = unescape_json(event.args.name);
    if (event.name == "thread_name") thread_names_[Place(event.pid, event.tid)] = name;
    if (event.name == "process_name" &&
        (name.starts_with("/host:") || name.starts_with("/device:")))
      jax_planes_[std::string(event.pid)] = std::move(name);
  }

  // Its events have no category. A device's other lanes show the same work again, grouped.
  std::optional<OperatorKind> jax_kind(const TraceEvent& event) {
    const auto plane = jax_planes_.find(event.pid);
    if (plane == jax_planes_.end() || event.name.starts_with("end: ")) return std::nullopt;
    trace_.framework = "jax";
    if (plane->second.starts_with("/host:")) {
      if (event.name.starts_with('$') || event.name.starts_with("ThreadpoolListener"))
        return std::nullopt;
      return !event.args.step_num.empty() ? step : event.args.hlo_op.empty() ? annotation : op;
    }
    const std::string& lane = thread_names_[Place(event.pid, event.tid)];
    if (lane != (plane->second.starts_with("/device:TPU") ? "XLA Ops" : "") &&
        !lane.starts_with("Stream #")) {
      return std::nullopt;
    }
    return event.name.starts_with("Memcpy")   ? memcpy
           : event.name.starts_with("Memset") ? memset
                                              : kernel;
  }

  void add(const TraceEvent& event, Operator own) {
    std::string_view name = event.name;
    own.number = to_whole_number(own.kind == step ? event.args.step_num : event.args.correlation)
                     .value_or(-1);
    if (const auto number = name.starts_with(kTorchStep) ? number_after(name, "#") : std::nullopt;
        number && !own.on_device()) {
      own.kind = step;
      own.number = *number;
      name = "step";
    }
    if (!event.cat.empty() && !event.args.external_id.empty()) trace_.framework = "torch";
    own.name = name.find('\\') == std::string_view::npos ? trace_.texts.add(name)
                                                         : trace_.texts.add(unescape_json(name));
    if (!event.args.input_dims.empty()) {
      shapes_.clear();
      std::ranges::copy_if(event.args.input_dims, std::back_inserter(shapes_),
                           [](char letter) { return letter > ' '; });
      own.shapes = trace_.texts.add(shapes_);
    }
    own.lane = lane_of(event, own.on_device());
    if (trace_.operators.size() == Operator::kNone) throw ReadError("it has too many events");
    trace_.operators.push_back(own);
  }

  uint32_t lane_of(const TraceEvent& event, bool on_device) {
    // A small pid, as in a container, may be a device's number too.
    Place place(on_device ? "device " + std::string(event.pid) : event.pid, event.tid);
    const auto [entry, added] = lanes_.try_emplace(std::move(place), trace_.lanes.size());
    if (!added) return entry->second;
    OperatorTrace::Lane& lane = trace_.lanes.emplace_back();
    if (const auto plane = jax_planes_.find(event.pid); plane != jax_planes_.end()) {
      if (!on_device) return entry->second;
      lane.device = number_after(plane->second.substr(0, plane->second.find(' ')), ":").value_or(0);
      lane.stream = number_after(thread_names_[Place(event.pid, event.tid)], "Stream #");
    } else if (on_device) {
      lane.device = to_whole_number(event.args.device.empty() ? event.pid : event.args.device);
      lane.device = lane.device.value_or(0);
      lane.stream = to_whole_number(event.args.stream.empty() ? event.tid : event.args.stream);
    } else {
      lane.tid = to_whole_number(event.tid);
      if (!trace_.pid) trace_.pid = to_whole_number(event.pid);
    }
    return entry->second;
  }

  OperatorTrace& trace_;
  int64_t base_ = 0;
  size_t timeless_ = 0;
  std::map<Place, uint32_t> lanes_;
  std::map<Place, std::string> thread_names_;
  std::map<std::string, std::string, std::less<>> jax_planes_;
  std::string shapes_;
};

}  // namespace

std::string_view name_of(OperatorKind kind) {
  constexpr std::array kNames{"step",   "annotation", "operator", "runtime",
                              "kernel", "memcpy",     "memset"};
  return kNames.at(static_cast<size_t>(kind));
}

OperatorTrace::OperatorTrace(const std::filesystem::path& path) {
  TextStream stream(path);
  Loader loader(*this);
  const TraceDamage damage = read_trace_events(
      stream, {.event = [&](const TraceEvent& event) { loader.event(event); },
               .header = [&](auto key, auto value) { loader.header(key, value); }});
  const size_t skipped = loader.finish() + damage.skipped_events;
  const bool cut = damage.ends_early || !stream.problem().empty();
  const std::string why = stream.problem().empty() ? "" : " (" + stream.problem() + ")";
  if (framework.empty()) {
    throw ReadError(cut ? "it is cut off or damaged" + why + ", or is no torch.profiler trace"
                        : "it is neither a stepscope capture nor a torch.profiler trace");
  }
  if (operators.empty()) {
    throw ReadError(cut ? "it is cut off or damaged before its first operator" + why
                        : "it is a trace with no operators");
  }
  if (cut) warnings.push_back("it is cut off or damaged" + why + "; only what is whole is shown");
  if (skipped > 0) {
    warnings.push_back("skipped " + std::to_string(skipped) + " damaged event" +
                       (skipped == 1 ? "" : "s"));
  }
}

}  // namespace stepscope::read
