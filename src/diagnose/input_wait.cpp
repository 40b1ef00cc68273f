// Waiting for data: in an episode, in every step, or now and then.

#include <ranges>

#include "diagnose/blame.hpp"
#include "diagnose/detectors.hpp"
#include "diagnose/levels.hpp"
#include "diagnose/spikes.hpp"

namespace stepscope::diagnose {
namespace {

class InputWait {
 public:
  InputWait(Ledger& ledger, size_t column)
      : ledger_(ledger),
        column_(column),
        cells_(ledger.loop.columns[column].ns),
        workers_(ledger.loop.process->number("loader_workers")) {}

  void find() {
    find_episodes();
    if (ledger_.loop.is_by_wall()) find_exposed();
    if (ledger_.loop.is_by_wall() || !find_steady()) find_single_waits();
  }

 private:
  // Workers deliver in turns, so a loop that outruns them waits at only one step in so many.
  [[nodiscard]] size_t turns() const {
    return static_cast<size_t>(
        std::clamp<int64_t>(workers_.value_or(1), 1, limit::kMostLoaderTurns));
  }
  [[nodiscard]] Times evened() const { return evened(copy_of(cells_)); }
  [[nodiscard]] Times evened(Times even) const {
    const size_t width = turns();
    for (size_t first = 0; width > 1 && first < even.size(); first += width) {
      const auto turn = std::span(even).subspan(first, std::min(width, even.size() - first));
      std::ranges::fill(turn, static_cast<float>(mean(turn)));
    }
    return even;
  }

  [[nodiscard]] bool has_new_iterator(size_t row) const {
    return std::ranges::any_of(ledger_.loop.samples_of(row), [&](const Sample& sample) {
      return sample.column == column_ && sample.stack->kind == format::StackKind::call;
    });
  }

  // The recorder notes where a DataLoader's iterator is made, at least at first.
  [[nodiscard]] bool remakes_iterator() const {
    const size_t rows = std::min(cells_.size(), limit::kRowsWithIterators);
    const auto with_one = std::ranges::count_if(std::views::iota(size_t{0}, rows),
                                                [&](size_t row) { return has_new_iterator(row); });
    return rows > 2 &&
           static_cast<double>(with_one) >= limit::kInMostSteps * static_cast<double>(rows);
  }

  // Workers hand a batch over no faster than the loop could make it itself.
  [[nodiscard]] bool has_cheap_samples() const {
    const read::Process& process = *ledger_.loop.process;
    const double batch = workers_ > 0 ? ledger_.typical * static_cast<double>(*workers_)
                                      : median(ledger_.loop.columns[column_].own());
    const auto size = static_cast<double>(process.number("loader_batch").value_or(0));
    return !process.text("loader_tensors").empty() || batch < limit::kCheapSample * size;
  }

  [[nodiscard]] bool has_free_core() const {
    const read::Process& process = *ledger_.loop.process;
    const auto cpus = process.number("cpus").value_or(0);
    const auto usable = process.number("usable_cpus").value_or(cpus);
    const bool sleeps =
        workers_ == 0 && !ledger_.blocked.empty() && median(ledger_.blocked) > median(cells_) / 2;
    if (sleeps || usable == 0 || (usable < cpus && *workers_ + 1 < usable)) return true;
    const auto busy = ledger_.mean_level("machine_cpu_percent");
    if (workers_ == 0 && usable == 1) return false;
    return !busy || *busy / kPercent * static_cast<double>(cpus) <
                        limit::kAllCoresBusy * static_cast<double>(usable);
  }

  [[nodiscard]] const char* cause_of_steady_wait() const {
    if (!workers_) return "no_prefetch";
    if (remakes_iterator()) return "iterator_remade";
    if (has_cheap_samples()) return "cheap_samples";
    if (!has_free_core()) return "dear_samples";
    return workers_ == 0 ? "no_workers" : "few_workers";
  }

  Finding& report(const Claim& claim, const std::string& pattern) {
    Finding& finding = ledger_.report(Kind::input_wait, claim, column_);
    finding.note("pattern", pattern);
    ledger_.removals.back().steady = pattern == "steady";
    if (pattern == "steady") finding.note("cause", cause_of_steady_wait());
    if (finding.text("cause") == "iterator_remade" && workers_ > 0)
      ledger_.allow_for_spillover(finding);  // a fork makes each page fault again
    if (workers_) finding.note("loader_workers", *workers_);
    const double usual = pattern == "steady" ? 0 : ledger_.calm[column_];
    Blame(ledger_.loop, column_, usual, ledger_.mask(claim)).place(finding, claim.rows);
    const std::string_view cause = finding.text("cause");
    if (workers_ > 0 && cause != "iterator_remade" && cause != "cheap_samples" &&
        pattern != "epoch_start")
      place_in_workers(finding, pattern != "steady");
    return finding;
  }

  // The loop itself only waits for them. What they do while it is late explains a passing wait.
  void place_in_workers(Finding& finding, bool only_late) const {
    std::vector<LineTime> times;
    double all = 0;
    for (const format::Stack& stack : ledger_.facts.stacks) {
      const bool counts = stack.kind == format::StackKind::late_worker_profile ||
                          (stack.kind == format::StackKind::worker_profile && !only_late);
      if (!counts || stack.frames.empty()) continue;
      all += times.emplace_back(LineTime{&stack, 0, 0, static_cast<double>(stack.duration)}).ns;
    }
    if (all < limit::kFewestSamples * format::kWatchdogTick) return;
    if (!finding.where.empty()) finding.note("waits_at", finding.where);
    place_by_samples(finding, *ledger_.loop.process, times);
    finding.stacks.front().thread = "loader workers";
  }

  void find_episodes() {
    std::map<size_t, double> waits;
    double base = 0;
    double largest_rise = 0;
    for (size_t round = 0; round < limit::kMostEpisodes; ++round) {
      const auto level = fit_level(evened());
      if (!level || !is_real(ledger_, *level, column_)) break;
      // What was loaded ahead hides a steady wait for the first few steps.
      const bool steady = level->is_early() && level->end == cells_.size() && !level->drifts;
      if (steady && level->base + level->rise >= limit::kSteadyWait * ledger_.typical) break;
      if (level->rise < limit::kSmallClaim * largest_rise) break;
      largest_rise = std::max(largest_rise, level->rise);
      base = level->base;
      Claim claim;
      for (size_t row = level->first; row < level->end; ++row) {
        claim.add(row, cells_[row] - base);
        waits[row] += cells_[row] - base;
      }
      ledger_.take(column_, claim);
    }
    ledger_.measure_columns();
    Claim claim;
    for (const auto& [row, time] : waits) claim.add(row, time);
    if (!ledger_.matters(claim.cost())) return;
    Finding& finding = report(claim, "episode");
    const Column& column = ledger_.loop.columns[column_];
    double hidden = 0;
    for (const size_t row : claim.rows) hidden += column.own(row) - column.ns[row];
    finding.note_whole("before_ns", ledger_.loop.is_by_wall()
                                        ? quantile(column.own(), limit::kLowQuantile)
                                        : base);
    finding.note_whole("after_ns",
                       base + mean(claim.ns) + hidden / static_cast<double>(claim.rows.size()));
  }

  // A usual wait costs only as far as the device runs dry in it.
  void find_exposed() {
    const double each = median(evened(ledger_.loop.columns[column_].own()));
    const double most = 2 * each * static_cast<double>(turns());
    Claim claim;
    for (size_t row = 0; row < cells_.size(); ++row)
      claim.add(row, std::min<double>(cells_[row], most));
    const double step = mean(ledger_.loop.totals());
    const double lost = mean(claim.ns);
    if (lost < std::max(limit::kLeastExposedWait * step, limit::kShortestExposedWait) ||
        !ledger_.matters(claim.cost()))
      return;
    Finding& finding = report(claim, "steady");
    finding.note_whole("wait_ns", std::max(each, lost));
    finding.note_whole("exposed_ns", lost);
    finding.note("wait_share", lost / step);
    ledger_.take(column_, claim);
    ledger_.measure_columns();
  }

  bool find_steady() {
    const double each = median(evened());
    double lost = each;
    const double step = ledger_.typical - ledger_.usual[column_] + each;
    const bool large = lost >= limit::kSteadyWait * step;
    if (!large) {
      // Less is worth it too if the thread sleeps meanwhile, and nowhere else.
      const double asleep = quantile(ledger_.blocked, limit::kCalmQuantile);
      if (workers_.value_or(0) > 0 || asleep < limit::kLeastAsleep * each ||
          asleep > limit::kMostAsleep * each)
        return false;
      lost = std::min(lost, asleep);
    }
    Claim claim;
    const bool whole = large && lost == each;
    for (size_t row = 0; row < cells_.size(); ++row) {
      claim.add(row, whole ? cells_[row] : std::min<double>(cells_[row], lost));
    }
    if (!ledger_.matters(claim.cost())) return false;
    Finding& finding = report(claim, "steady");
    finding.cost = std::llround(claim.cost() * (whole ? ledger_.stretch[column_] : 1));
    finding.note_whole("wait_ns", mean(claim.ns));
    finding.note("wait_share", mean(claim.ns) / (step - each + mean(cells_)));
    return whole;
  }

  void find_single_waits() {
    const Claim claim = find_spikes(ledger_, column_).without_small();
    if (!ledger_.matters(claim.cost()) || !are_real(ledger_, column_, claim)) return;
    const auto with_new_iterator =
        std::ranges::count_if(claim.rows, [&](size_t row) { return has_new_iterator(row); });
    const bool at_epochs =
        with_new_iterator * 2 > std::min<ptrdiff_t>(std::ssize(claim.rows), limit::kNotedIterators);
    Finding& finding = report(claim, at_epochs ? "epoch_start" : "spikes");
    note_sizes(finding, "wait_ns", sizes_of(ledger_, column_, claim));
  }

  Ledger& ledger_;
  size_t column_;
  const Cells& cells_;
  std::optional<int64_t> workers_;
};

}  // namespace

void find_input_wait(Ledger& ledger) {
  for (size_t column = 0; column < ledger.loop.columns.size(); ++column) {
    const Column& cells = ledger.loop.columns[column];
    if (cells.role == Role::data && ledger.matters(sum(cells.ns))) InputWait(ledger, column).find();
  }
}

}  // namespace stepscope::diagnose
