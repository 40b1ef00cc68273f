#include "steptable/loop.hpp"

#include "thresholds.hpp"

namespace stepscope::steptable {

namespace {

// In the order of Role.
constexpr std::array<std::string_view, 10> kCategories{
    "", "", "", "data", "gc", "compile", "checkpoint", "collective", "idle", ""};

}  // namespace

Role role_of(std::string_view category) {
  const auto* found = std::ranges::find(kCategories, category);
  return category.empty() || found == kCategories.end()
             ? Role::scope
             : static_cast<Role>(found - kCategories.begin());
}

std::string_view category_of(Role role) { return kCategories.at(static_cast<size_t>(role)); }

Times Column::own() const {
  Times all = copy_of(ns);
  if (hidden.size() > 0) add_to(all, hidden);
  return all;
}

Times Loop::device_time() const {
  Times all(size());
  for (const Column& column : columns) {
    if (column.role == Role::device) add_to(all, column.ns);
  }
  return all;
}

bool Loop::has_device() const {
  return by_wall || is_by_wall() || !process->text(format::kAsyncDeviceProperty).empty();
}

bool Loop::has_unseen_device() const {
  return has_device() && !wall().is_by_wall() &&
         process->text(format::kJaxPlatformProperty).empty();
}

bool Loop::device_shares_cores() const {
  return process->text(format::kJaxPlatformProperty) == "cpu";
}

bool Loop::serves() const {
  if (trains()) return false;
  double typical = 0;
  for (const Column& column : columns) typical += column.role != Role::idle ? median(column.ns) : 0;
  return median(columns[kGap].ns) > typical / 2 || process->text("step_rule") == "inference";
}

Times Loop::totals() const {
  Times totals(size());
  for (const Column& column : columns) {
    if (column.role == Role::idle) continue;
    add_to(totals, column.ns);
  }
  return totals;
}

std::span<const Sample> Loop::samples_of(size_t row) const {
  const auto found = std::ranges::equal_range(samples, row, {}, &Sample::row);
  return {found.begin(), found.end()};
}

bool Loop::trains() const {
  if (!process->text("carries_state").empty()) return true;
  return name == "train" || std::ranges::any_of(columns, [](const Column& column) {
           return column.path.ends_with("backward") || column.path.ends_with("optimizer");
         });
}

size_t Loop::row_at(int64_t time) const {
  const auto next = std::ranges::upper_bound(steps, time, {}, &read::Step::start);
  return static_cast<size_t>(std::max<ptrdiff_t>(next - steps.begin() - 1, 0));
}

Loop Loop::with_rows(const std::vector<bool>& kept) const {
  std::vector<std::pair<size_t, size_t>> runs;
  size_t count = 0;
  for (size_t row = 0; row < kept.size(); ++row) {
    if (!kept[row]) continue;
    if (runs.empty() || runs.back().second != row) runs.emplace_back(row, row);
    ++runs.back().second;
    ++count;
  }
  const auto copy_rows = [&](const auto& from, auto& to) {
    if (from.size() == 0) return;
    to.reserve(count);
    for (const auto& [first, end] : runs)
      to.insert(to.end(), from.data() + first, from.data() + end);
  };
  const auto cells_of = [&](const Cells& all) {
    if (all.size() == 0) return Cells();
    if (runs.size() == 1) return Cells(std::span(all).subspan(runs[0].first, count));
    Cells some;
    copy_rows(all, some.edit());
    return some;
  };
  Loop copy{.name = name,
            .process = process,
            .thinned = thinned,
            .losses = losses,
            .own_pauses = own_pauses,
            .work_unit = work_unit,
            .work_was_found = work_was_found};
  copy_rows(steps, copy.steps);
  for (const Column& column : columns) {
    copy.columns.push_back({column.path, column.role, cells_of(column.ns), column.parent,
                            column.args, column.longest, cells_of(column.hidden), column.starved,
                            column.paced});
  }
  for (const auto& [metric, values] : metrics) copy.metrics[metric] = cells_of(values);
  for (const auto member : {&Loop::work, &Loop::others_gc, &Loop::host_spans, &Loop::lag,
                            &Loop::waited, &Loop::starved, &Loop::unsure}) {
    copy_rows(this->*member, copy.*member);
  }
  for (const auto member : {&Loop::samples, &Loop::profile}) {
    for (const auto& [stack, row, column] : this->*member) {
      if (kept[row]) (copy.*member).push_back({stack, copy.row_at(steps[row]->start), column});
    }
  }
  return copy;
}

const Points& ProcessFacts::counter(std::string_view name) const {
  static const Points none;
  const auto found = counters.find(name);
  return found == counters.end() ? none : found->second;
}

std::optional<double> ProcessFacts::utilization(format::Range times) const {
  Times shares;
  for (const auto& [name, points] : counters) {
    if (!name.starts_with("gpu") || !name.ends_with("_utilization_percent")) continue;
    for (const auto& [time, percent] : points) {
      if (time > times.low + limit::kUtilizationLag && time < times.high)
        shares.push_back(static_cast<float>(percent / kPercent));
    }
  }
  return shares.empty() ? std::nullopt : std::optional(mean(shares));
}

const format::Stack* ProcessFacts::loop_place(uint64_t track, int64_t time) const {
  constexpr int kMostLooks = 64;
  auto place = std::ranges::upper_bound(loop_places, time, {}, &format::Stack::time);
  for (int looks = 0; place != loop_places.begin() && looks < kMostLooks; ++looks) {
    if ((*--place)->track == track) return *place;
  }
  return nullptr;
}

}  // namespace stepscope::steptable
