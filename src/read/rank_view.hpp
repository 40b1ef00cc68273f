#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "read/losses.hpp"
#include "read/measures.hpp"
#include "read/run.hpp"
#include "read/step_index.hpp"

namespace stepscope::read {

// A rank's steps, and the chunks that a selection needs. Every view of a run starts here.
class RankView {
 public:
  struct Part {
    uint32_t process;
    size_t chunk;
    bool may_have_stacks = true;
  };

  struct TrackSteps {
    uint32_t process;
    uint64_t track;
    std::span<const Step> steps;
    StepIndex step_index;
  };

  // A decoded chunk, which can tell the step of anything in it.
  class OpenPart {
   public:
    OpenPart(const RankView& view, const Part& part, const format::Chunk& chunk);
    StepCursor& cursor(uint32_t track);
    [[nodiscard]] const RankView& view() const { return view_; }

    // Without the readings of a GPU that the process turned out not to use.
    template <class Visit>
    void for_each_value(Visit visit) const {
      const int64_t wrong_until = process.time(format::kWrongGpuProperty).value_or(format::kLowest);
      chunk.for_each_value([&](const format::Value& value) {
        if (value.time < wrong_until) [[unlikely]] {
          const format::Series& series = chunk.series[value.series];
          if (series.is_counter() && series.name.starts_with("gpu")) return;
        }
        visit(value);
      });
    }

    // A metric between steps is the last one's, and a counter's reading is none's. Nor is what is
    // left of a sum that was partly lost.
    const Step* step_of(const format::Value& value) {
      StepCursor& steps = cursor(value.track);
      const format::Series& series = chunk.series[value.series];
      if (series.is_counter()) return steps.open_at(value.time);
      const Step* step = steps.latest(value.time);
      return step != nullptr && series.adds_up() && view_.is_partly_lost(*step) ? nullptr : step;
    }

    [[nodiscard]] bool has_measures() const {
      return !chunk.body(format::RecordType::tickets).empty();
    }
    // Null for most scopes.
    std::shared_ptr<const Measured> measured(uint64_t scope_id);

    const format::Chunk& chunk;
    const Process& process;
    const bool last;  // of its capture

   private:
    const RankView& view_;
    Part part_;
    std::shared_ptr<const Measures> measures_;
    std::vector<std::optional<StepCursor>> cursors_;
  };

  // Whether a chunk stays in memory once it has been read. Keeping it is faster, and is done
  // only for so many.
  enum class Pages : uint8_t { keep, release };

  RankView(Rank processes, Selection selection, Pages pages = Pages::keep);

  static std::vector<Part> parts_for(const Rank& processes, const Selection& selection);

  [[nodiscard]] const Rank& processes() const { return processes_; }
  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }

  // Whether anything that starts in `times` may be in that part.
  [[nodiscard]] bool may_hold(size_t part, format::Range times) const;

  // Threads take a slice of the parts at a time. Their number depends on the data alone, so that
  // sums are the same on any number of cores.
  [[nodiscard]] size_t count_slices() const;
  template <class Use>
  void for_each_part(size_t slice, size_t slices, Use use) const {
    for (size_t index = parts_.size() * slice / slices;
         index < parts_.size() * (slice + 1) / slices; ++index)
      with_part(index, [&](OpenPart& part) { use(part, index); });
  }

  // From the start of its first step to that of its last.
  [[nodiscard]] int64_t duration() const { return duration_; }

  // For progress.
  [[nodiscard]] double share_before(size_t part) const {
    return static_cast<double>(part) / static_cast<double>(std::max<size_t>(parts_.size(), 1));
  }

  // By process, track and start. Beside the selected ones are some of their neighbours.
  [[nodiscard]] std::span<const Step> steps() const { return steps_.all(); }
  [[nodiscard]] const std::vector<TrackSteps>& tracks() const { return tracks_; }
  [[nodiscard]] const TrackSteps* find_track(uint32_t process, uint64_t track) const;
  [[nodiscard]] const std::vector<std::string_view>& step_names() const { return names_; }
  [[nodiscard]] std::string_view thread_of(uint32_t process, uint64_t track) const;

  // The times of which that process's capture lacks something, in order.
  [[nodiscard]] std::span<const format::Range> losses(uint32_t process) const {
    return losses_[process];
  }
  [[nodiscard]] bool is_partly_lost(const Step& step) const {
    return step.thinned && overlaps_loss(losses_[step.process], {step.start, step.end});
  }

  // Whether something in this step, or in none, was asked for.
  [[nodiscard]] bool wants(const Step* step) const {
    return step != nullptr ? step->selected : !selection_.picks_steps();
  }

  template <class Use>
  void with_part(size_t index, Use use) const {
    const Part& part = parts_[index];
    processes_[part.process]->capture.with_chunk(part.chunk, [&](const format::Chunk& chunk) {
      OpenPart open(*this, part, chunk);
      use(open);
    });
    done_with(part);
  }

 private:
  [[nodiscard]] size_t count_bytes() const;
  void done_with(const Part& part) const;
  void load_steps();
  size_t decode_steps(Part& part, std::span<Step> room);
  uint32_t name_index(std::string_view name);
  void add_process(uint32_t process, std::span<Step> steps);
  void add_track(std::span<Step> steps, std::span<const Loss> losses);
  [[nodiscard]] StepCursor cursor_for(uint32_t process, const format::Track& track) const;

  Rank processes_;
  Selection selection_;
  Pages pages_;
  std::vector<Part> parts_;
  int64_t duration_ = 0;
  int64_t scopes_lost_until_ = format::kLowest;
  base::BigArray<Step> steps_;
  base::BigArray<Segment> segments_;
  std::vector<TrackSteps> tracks_;
  std::vector<std::vector<format::Range>> losses_;  // by process
  std::deque<std::vector<Segment>> indexes_with_losses_;

  std::atomic<bool> any_marked_ = false;
  std::mutex mutex_;
  std::vector<std::string_view> names_;
  std::map<std::string_view, uint32_t> name_indexes_;
  std::map<std::pair<uint32_t, uint64_t>, std::string_view> threads_;

  mutable std::once_flag merged_once_;
  mutable std::vector<Segment> merged_;
};

}  // namespace stepscope::read
