#include "ranks/pace.hpp"

namespace stepscope::ranks {

using steptable::Loop;

namespace {

void add_thinned_steps(const steptable::RankFacts& rank, const Loop& scoped, Pace& pace) {
  for (const Loop& loop : rank.loops) {
    if (!loop.thinned || loop.process != scoped.process || loop.name != scoped.name) continue;
    pace.thinned_steps = static_cast<double>(loop.size());
    pace.thinned_ns = steptable::sum(loop.wall().totals());
    pace.first_step = std::min(loop.steps.front()->number, scoped.steps.front()->number);
    pace.last_step = std::max(loop.steps.back()->number, scoped.steps.back()->number);
  }
}

}  // namespace

double Pace::Cell::lead(double its_own, double its_wait) const {
  if (ranks < 2) return 0;
  const auto others = static_cast<double>(ranks - 1);
  return std::min(its_own - (own - its_own) / others, (wait - its_wait) / others - its_wait);
}

void Pace::merge(const Pace& other) {
  const auto add = [](Cell& cell, const Cell& more) {
    cell.ranks += more.ranks;
    cell.own += more.own;
    cell.wait += more.wait;
    if (more.last_own - more.last_wait <= cell.last_own - cell.last_wait) return;
    std::tie(cell.last_rank, cell.last_own, cell.last_wait) =
        std::tie(more.last_rank, more.last_own, more.last_wait);
  };
  const size_t known = cells.size();
  size_t index = 0;
  for (const Cell& more : other.cells) {
    while (index < known && cells[index].step < more.step) ++index;
    if (index < known && cells[index].step == more.step) {
      add(cells[index], more);
    } else {
      cells.push_back(more);
    }
  }
  std::ranges::inplace_merge(cells, cells.begin() + static_cast<ptrdiff_t>(known), {}, &Cell::step);
  ranks.insert(ranks.end(), other.ranks.begin(), other.ranks.end());
}

double Pace::total_ns() const {
  double total = 0;
  for (const Cell& cell : cells) total += (cell.own + cell.wait) / static_cast<double>(cell.ranks);
  return total;
}

double Pace::typical_own() const {
  std::vector<Rank> by_own = ranks;
  std::ranges::sort(by_own, {}, &Rank::own);
  return by_own[(by_own.size() - 1) / 2].own;
}

Paces paces_of(const steptable::RankFacts& rank, const read::Selection& selection) {
  Paces paces;
  for (const Loop& loop : rank.loops) {
    const PaceKey key{loop.process->attempt, std::string(loop.name), job_of(loop)};
    if (loop.thinned || loop.process->worker || paces.contains(key)) continue;
    Pace pace{.is_of_trace = loop.process->is_a_trace()};
    Pace::Rank own{.rank = loop.process->rank};
    for (const Round& round : steady_rounds(loop, selection)) {
      pace.cells.push_back({round.step, 1, round.own, round.wait, own.rank, round.own, round.wait});
      own.steps += static_cast<int64_t>(round.row + 1 - round.first_row);
      own.own += round.own;
      own.wait += round.wait;
    }
    if (own.steps == 0) continue;
    own.own /= static_cast<double>(own.steps);
    own.wait /= static_cast<double>(own.steps);
    pace.ranks = {own};
    add_thinned_steps(rank, loop, pace);
    paces[key] = std::move(pace);
  }
  return paces;
}

}  // namespace stepscope::ranks
