// A TensorBoard event file: one Event of scalars for each finished step, in TFRecord framing.
#include <cmath>
#include <limits>

#include "base/output.hpp"
#include "export/proto.hpp"
#include "format/crc32c.hpp"
#include "tables/step_batch.hpp"

namespace stepscope::exporting {
namespace {

enum EventField : unsigned { kWallTime = 1, kStep, kFileVersion, kSummary = 5 };
enum Value : unsigned { kTag = 1, kSimpleValue };
constexpr unsigned kSummaryValue = 1;
constexpr size_t kStepsAtOnce = 8192;

// The tags of some steps' scalars, each spelled once.
class Tags {
 public:
  explicit Tags(std::span<const std::string_view> step_names) : step_names_(step_names) {}

  // `name` lasts as long as these do, and its place mostly tells it apart.
  uint32_t find(uint32_t step_name, std::string_view group, std::string_view name) {
    const size_t slot = (reinterpret_cast<uintptr_t>(name.data()) + step_name) % recent_.size();
    const Key key(step_name, group, name);
    if (const auto* known = recent_.at(slot); known != nullptr && known->first == key)
      return known->second;
    const auto [found, added] = numbers_.try_emplace(key, static_cast<uint32_t>(encoded_.size()));
    if (added) {
      Proto(encoded_.emplace_back())
          .text(kTag, std::string(step_names_[step_name]).append(group).append(name));
    }
    recent_.at(slot) = &*found;
    return found->second;
  }
  [[nodiscard]] const std::string& encoded(uint32_t tag) const { return encoded_[tag]; }

 private:
  using Key = std::tuple<uint32_t, std::string_view, std::string_view>;

  std::span<const std::string_view> step_names_;
  std::map<Key, uint32_t> numbers_;
  std::array<const std::pair<const Key, uint32_t>*, 509> recent_{};
  std::vector<std::string> encoded_;
};

// A step's, in the order of their tags.
class Scalars {
 public:
  read::Reduced& operator[](uint32_t tag) {
    auto place = values.empty() || values.back().first < tag
                     ? values.end()
                     : std::ranges::lower_bound(values, tag, {}, &Entry::first);
    if (place == values.end() || place->first != tag) place = values.insert(place, {tag, {}});
    return place->second;
  }

  using Entry = std::pair<uint32_t, read::Reduced>;
  std::vector<Entry> values;
};

void append_checked(std::string& out, std::string_view bytes) {
  const uint32_t masked = std::rotr(format::crc32c(bytes), 15) + 0xa282ead8;
  out.append(bytes).append(reinterpret_cast<const char*>(&masked), sizeof masked);
}

void append_record(std::string& out, std::string_view event) {
  const uint64_t size = event.size();
  append_checked(out, {reinterpret_cast<const char*>(&size), sizeof size});
  append_checked(out, event);
}

float to_float(double value) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (std::abs(value) > std::numeric_limits<float>::max())
    return value > 0 ? kInfinity : -kInfinity;
  return static_cast<float>(value);
}

double milliseconds(int64_t ns) { return static_cast<double>(ns) / 1e6; }

void collect(const tables::StepBatches& batch, Tags& tags, std::vector<Scalars>& scalars) {
  scalars.resize(batch.steps().size());
  for (size_t position = 0; const read::Step* step : batch.steps()) {
    Scalars& own = scalars[position++];
    own.values.clear();
    own[tags.find(step->name, "/", "step_ms")].value = milliseconds(step->duration());
    if (step->gap != format::kUnknown)
      own[tags.find(step->name, "/", "gap_ms")].value = milliseconds(step->gap);
  }
  batch.for_each<read::ScopeRow>([&](size_t position, const read::ScopeRow& row) {
    if (!row.is_phase) return;
    const int64_t within_step = std::min(row.duration, row.step->end - row.time);
    scalars[position][tags.find(row.step->name, "/phases_ms/", row.site.name)].value +=
        milliseconds(within_step);
  });
  batch.for_each<read::ValueRow>([&](size_t position, const read::ValueRow& row) {
    const bool work = row.series.kind == format::SeriesKind::work;
    const auto* group = row.series.is_counter() ? "/counters/" : work ? "/work/" : "/metrics/";
    scalars[position][tags.find(batch.steps()[position]->name, group, row.series.name)].add(
        row.series, row.time, row.value);
  });
}

void encode_step(const read::Step& step, const Tags& tags, const Scalars& scalars,
                 std::string& event) {
  event.clear();
  Proto proto(event);
  proto.real(kWallTime, static_cast<double>(step.end) / 1e9);
  proto.signed_integer(kStep, step.number);
  proto.message(kSummary, [&] {
    for (const Scalars::Entry& scalar : scalars.values) {
      proto.message(kSummaryValue, [&] {
        event += tags.encoded(scalar.first);
        proto.real(kSimpleValue, to_float(scalar.second.value));
      });
    }
  });
}

}  // namespace

Warnings write_tensorboard(const read::Run& run, const read::Selection& selection,
                           const base::Destination& to) {
  base::Output output(to);
  std::string event;
  std::vector<Scalars> scalars;
  Proto(event).text(kFileVersion, "brain.Event:2");
  append_record(output.bytes, event);
  for (const read::Rank& rank : run.ranks(selection)) {
    const read::RankView view(rank, selection, read::RankView::Pages::release);
    for (tables::StepBatches batch(view, kStepsAtOnce); batch.next();) {
      Tags tags(view.step_names());
      collect(batch, tags, scalars);
      for (size_t position = 0; const read::Step* step : batch.steps()) {
        const Scalars& own = scalars[position++];
        if (!step->finished) continue;
        encode_step(*step, tags, own, event);
        append_record(output.bytes, event);
      }
      output.pass_on(batch.progress());
    }
  }
  output.pass_on(1);
  return {};
}

}  // namespace stepscope::exporting
