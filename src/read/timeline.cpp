#include "read/timeline.hpp"

#include <set>

namespace stepscope::read {

void append_timeline(std::span<const Step> steps, BigArray<Segment>& segments) {
  std::vector<const Step*> open;  // the one that ends first is last
  const auto close_until = [&](int64_t time) {
    while (!open.empty() && open.back()->end <= time) {
      const int64_t end = open.back()->end;
      while (!open.empty() && open.back()->end <= end) open.pop_back();
      if (!open.empty()) segments.push_back({end, open.back()});
    }
  };
  for (const Step& step : steps) {
    close_until(step.start);
    if (open.empty() || step.end <= open.back()->end) {
      open.push_back(&step);
      segments.push_back({step.start, &step});
    } else {
      open.insert(std::ranges::upper_bound(open, step.end, std::greater(), &Step::end), &step);
    }
  }
  close_until(format::kHighest);
}

std::vector<Segment> merge_timelines(std::span<const Timeline> timelines) {
  struct Edge {
    int64_t time;
    bool opens;
    const Step* step;
    auto operator<=>(const Edge&) const = default;
  };
  std::vector<Edge> edges;
  for (const Timeline timeline : timelines) {
    for_each_piece(timeline, format::Range::all(), [&](const Step& step, int64_t from, int64_t to) {
      edges.push_back({from, true, &step});
      edges.push_back({to, false, &step});
    });
  }
  std::ranges::sort(edges);

  std::vector<Segment> segments;
  std::set<const Step*> open;
  for (const auto& [time, opens, step] : edges) {
    if (opens) {
      open.insert(step);
    } else {
      open.erase(step);
    }
    if (!segments.empty() && segments.back().start == time) segments.pop_back();
    segments.push_back({time, open.empty() ? step : open.size() == 1 ? *open.begin() : nullptr});
  }
  return segments;
}

void StepCursor::seek(int64_t time) {
  const auto start_of = [&](size_t index) {
    return index < timeline_.size() ? timeline_[index].start : format::kHighest;
  };
  if (start_of(next_) <= time && time < start_of(next_ + 1)) {
    ++next_;
  } else {
    next_ = static_cast<size_t>(std::ranges::upper_bound(timeline_, time, {}, &Segment::start) -
                                timeline_.begin());
  }
  from_ = next_ == 0 ? format::kLowest : timeline_[next_ - 1].start;
  step_ = next_ == 0 ? nullptr : timeline_[next_ - 1].step;
  until_ = start_of(next_);
}

}  // namespace stepscope::read
