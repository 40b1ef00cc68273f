// The limits that bind this process: of each kind, the tightest among its group and those above.
#include <algorithm>

#include "probe/machine.hpp"

namespace stepscope::probe {
namespace {

constexpr int64_t kLimitsLastNs = 30'000'000'000;
constexpr int64_t kNoLimitFrom = int64_t{1} << 62;  // version 1 spells "none" as a huge number

bool lists(std::string_view list, std::string_view item) {
  const auto items = split(list, ',');
  return std::ranges::find(items, item) != items.end();
}

struct Hierarchy {
  bool version_1 = false;
  std::vector<std::string> groups;  // as folders, this process's first
};

// On a hybrid host, a controller is in version 1 if it is listed there.
Hierarchy find_hierarchy(KernelFiles& files, std::string_view controller) {
  Hierarchy found;
  std::string path;
  for (const std::string_view line : split(files.read_once("/proc/self/cgroup"), '\n')) {
    const std::string_view rest = line.substr(line.find(':') + 1);
    const std::string_view controllers = rest.substr(0, rest.find(':'));
    if (found.version_1 || !(controllers.empty() || lists(controllers, controller))) continue;
    found.version_1 = !controllers.empty();
    path = rest.substr(rest.find(':') + 1);
  }
  if (path.empty()) return found;

  for (const std::string_view line : split(files.read_once("/proc/self/mountinfo"), '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (found.version_1 ? type != "cgroup" || !lists(fields.back(), controller)
                        : type != "cgroup2") {
      continue;
    }
    // A container sees its own group at the mount point, and none above it.
    const std::string root(fields[3] == "/" ? "" : fields[3]);
    const bool inside =
        (path + "/").starts_with(root + "/") && path.find("/..") == std::string::npos;
    found.groups = {std::string(fields[4])};
    for (const auto name :
         split(std::string_view(path).substr(inside ? root.size() : path.size()), '/')) {
      found.groups.insert(found.groups.begin(), found.groups.front() + "/" + std::string(name));
    }
    if (inside) break;
  }
  return found;
}

struct Limit {
  std::string group;  // the process's own if there is no limit
  std::optional<double> value;
};

template <class ReadLimit>
Limit tightest(const Hierarchy& hierarchy, ReadLimit read_limit) {
  Limit limit{.group = hierarchy.groups.empty() ? "" : hierarchy.groups.front()};
  for (const std::string& group : hierarchy.groups) {
    const std::optional<double> value = read_limit(group);
    if (value && (!limit.value || *value < *limit.value)) limit = {group, value};
  }
  return limit;
}

class Cgroup {
 public:
  explicit Cgroup(KernelFiles& files) : files_(&files) {}

  void operator()(Sample& sample) {
    if (!limits_read_ || sample.now - *limits_read_ >= kLimitsLastNs) read_limits(sample.now);

    const auto used = number_after(
        read(memory_limit_, memory_.version_1 ? "/memory.usage_in_bytes" : "/memory.current"));
    sample.level("cgroup_memory_bytes", "B", used);
    sample.level("cgroup_memory_limit_bytes", "B", memory_limit_.value);
    if (used && memory_limit_.value) sample.level("cgroup_memory_held_bytes", "B", held(*used));
    if (!used) sample.unavailable["cgroup_memory"] = why_not(memory_limit_, "memory");

    const std::string_view stat = read(cpu_limit_, "/cpu.stat");
    const auto time = number_after(stat, cpu_.version_1 ? "throttled_time " : "throttled_usec ");
    sample.level("cgroup_cpu_limit_cores", "cores", cpu_limit_.value);
    sample.change("cgroup_throttled_ns", "ns",
                  scaled(throttled_.change(time), cpu_.version_1 ? 1 : 1000));
    sample.change("cgroup_throttled_periods", "",
                  periods_.change(number_after(stat, "nr_throttled ")));
    if (!time) sample.unavailable["cgroup_cpu"] = why_not(cpu_limit_, "cpu");
  }

 private:
  std::string_view read(const Limit& limit, const char* file) {
    return limit.group.empty() ? "" : files_->read(limit.group + file);
  }

  // Without the page cache, which gives way.
  std::optional<int64_t> held(int64_t used) {
    const std::string_view stat = read(memory_limit_, "/memory.stat");
    const std::string prefix = memory_.version_1 ? "\ntotal_" : "\n";
    const auto active = number_after(stat, prefix + "active_file ");
    const auto inactive = number_after(stat, prefix + "inactive_file ");
    return active && inactive ? std::optional(used - *active - *inactive) : std::nullopt;
  }

  static std::string why_not(const Limit& limit, const std::string& controller) {
    return limit.group.empty() ? "no cgroup file system is mounted"
                               : limit.group + " has no " + controller + " controller";
  }

  std::optional<double> memory_limit(const std::string& group) {
    const auto bytes = number_after(
        files_->read_once(group + (memory_.version_1 ? "/memory.limit_in_bytes" : "/memory.max")));
    return bytes < kNoLimitFrom ? bytes : std::nullopt;
  }

  std::optional<double> cpu_limit(const std::string& group) {
    const std::string text(
        files_->read_once(group + (cpu_.version_1 ? "/cpu.cfs_quota_us" : "/cpu.max")));
    const int64_t quota = number_after(text).value_or(0);
    if (quota <= 0) return std::nullopt;
    const int64_t period =
        (cpu_.version_1 ? number_after(files_->read_once(group + "/cpu.cfs_period_us"))
                        : number_after(text, " "))
            .value_or(0);
    if (period <= 0) return std::nullopt;
    return static_cast<double>(quota) / static_cast<double>(period);
  }

  void read_limits(int64_t now) {
    if (!std::exchange(limits_read_, now)) {
      memory_ = find_hierarchy(*files_, "memory");
      cpu_ = find_hierarchy(*files_, "cpu");
    }
    memory_limit_ =
        tightest(memory_, [&](const std::string& group) { return memory_limit(group); });
    // A group is not told of the throttling that one above it imposes, so that one is read.
    const Limit cpu = tightest(cpu_, [&](const std::string& group) { return cpu_limit(group); });
    if (std::exchange(cpu_limit_, cpu).group != cpu.group) throttled_ = periods_ = {};
  }

  KernelFiles* files_;
  std::optional<int64_t> limits_read_;
  Hierarchy memory_;
  Hierarchy cpu_;
  Limit memory_limit_;
  Limit cpu_limit_;
  Total throttled_;
  Total periods_;
};

}  // namespace

Source machine::own_source(KernelFiles& files) { return {"cgroup", Cgroup(files)}; }

}  // namespace stepscope::probe
