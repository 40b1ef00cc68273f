// In a job that moves in step, the rank that holds the others up is the one that waits least.
#include "ranks/straggler.hpp"

#include <set>

#include "diagnose/levels.hpp"
#include "ranks/verdict.hpp"

namespace stepscope::ranks {
namespace {

using diagnose::Finding;
using diagnose::Findings;
using steptable::Times;
using Pattern = Charge::Pattern;

class Inquiry {
 public:
  Inquiry(std::map<int64_t, read::Rank> ranks, const read::Selection& selection,
          std::string step_name, const Pace& pace)
      : ranks_(std::move(ranks)),
        selection_(selection),
        step_name_(std::move(step_name)),
        pace_(pace),
        total_(pace.total_ns()) {
    Times lengths;
    for (const Pace::Cell& cell : pace.cells) {
      late_.push_back(static_cast<float>(cell.lateness()));
      lengths.push_back(
          static_cast<float>((cell.own + cell.wait) / static_cast<double>(cell.ranks)));
    }
    typical_ = steptable::median(lengths);
    by_own_ = pace.ranks;
    std::ranges::stable_sort(by_own_, {}, &Pace::Rank::own);
  }

  Findings find() {
    const auto tally = tally_of(rows_later_than(limit::kLeastLead * typical_));
    for (const auto& [cost, rank] :
         std::span(tally).first(std::min(tally.size(), limit::kMostSuspects))) {
      // Of many slow ranks, each is last only now and then.
      if (cost * static_cast<double>(alike(rank).size()) >= limit::kLeastShare * total_)
        find_lasting(rank);
    }
    find_scattered();
    merge_turns();
    return std::move(found_);
  }

 private:
  using Tally = std::vector<std::pair<double, int64_t>>;  // cost and rank, the costliest first

  const Suspect& read(int64_t rank) {
    return read_.try_emplace(rank, ranks_.at(rank), selection_, step_name_).first->second;
  }

  // A rank that works no more than most.
  const Suspect& peer_of(int64_t rank) {
    const size_t middle = (by_own_.size() - 1) / 2;
    return read(by_own_[by_own_[middle].rank != rank ? middle : middle == 0 ? 1 : middle - 1].rank);
  }

  // The ranks that stand out from most about as far as this one, which comes first.
  [[nodiscard]] std::vector<int64_t> alike(int64_t rank) const {
    const double usual = by_own_[(by_own_.size() - 1) / 2].own;
    const double above = std::ranges::find(by_own_, rank, &Pace::Rank::rank)->own - usual;
    std::vector<int64_t> ranks{rank};
    for (const Pace::Rank& other : by_own_) {
      const double its = other.own - usual;
      if (other.rank != rank && above > limit::kLeastLead * typical_ &&
          its > limit::kAlikeRank * above)
        ranks.push_back(other.rank);
    }
    return ranks;
  }

  [[nodiscard]] std::vector<size_t> rows_later_than(double least) const {
    std::vector<size_t> rows;
    for (size_t row = 0; row < late_.size(); ++row) {
      if (late_[row] > least) rows.push_back(row);
    }
    return rows;
  }

  [[nodiscard]] Tally tally_of(std::span<const size_t> rows) const {
    std::map<int64_t, double> costs;
    for (const size_t row : rows) costs[pace_.cells[row].last_rank] += late_[row];
    Tally tally;
    for (const auto& [rank, cost] : costs) tally.emplace_back(cost, rank);
    std::ranges::stable_sort(tally, std::greater(), &Tally::value_type::first);
    return tally;
  }

  [[nodiscard]] Charge new_charge(Pattern pattern, std::vector<int64_t> ranks) const {
    return {
        .pattern = pattern, .ranks = std::move(ranks), .typical_ns = typical_, .total_ns = total_};
  }

  bool try_charge(const Charge& charge) {
    if (charge.steps.empty() || charge.cost < limit::kLeastShare * total_) return false;
    auto finding = judge(charge, read(charge.ranks.front()), peer_of(charge.ranks.front()));
    if (finding) found_.push_back(std::move(*finding));
    return finding.has_value();
  }

  // The job loses what the last rank is late by. Where noise made this one early, that counts too.
  bool charge_rows(Charge charge, std::span<const size_t> rows, const Times& leads) {
    const std::set<int64_t> accused(charge.ranks.begin(), charge.ranks.end());
    const Suspect& suspect = read(charge.ranks.front());
    for (const size_t row : rows) {
      const Pace::Cell& cell = pace_.cells[row];
      if (suspect.round_of(cell.step) == nullptr) continue;
      charge.steps.push_back(cell.step);
      charge.own_cost += leads[row];
      charge.cost += accused.contains(cell.last_rank) ? late_[row] : std::min(leads[row], 0.0F);
    }
    if (!try_charge(charge)) return false;
    for (const size_t row : rows) {
      if (accused.contains(pace_.cells[row].last_rank)) late_[row] = 0;
    }
    return true;
  }

  // Cores that change speed take turns to be last, and hide a rank that always has more to do.
  bool charge_burden(int64_t rank) {
    Charge charge = new_charge(Pattern::steady, {rank});
    for (const Pace::Cell& cell : pace_.cells) charge.steps.push_back(cell.step);
    const Suspect::Burden burden = read(rank).burden_beside(peer_of(rank), charge.steps);
    if (alike(rank).size() > 1 || burden.usual < limit::kLeastBurden * typical_ ||
        !is_always_late(burden.ns)) {
      return false;
    }
    charge.steps.clear();
    charge.burdened = burden.column;
    const double each = burden.usual * static_cast<double>(burden.ns.size()) /
                        static_cast<double>(pace_.cells.size());
    std::vector<std::pair<size_t, float>> charged;
    for (size_t row = 0; row < late_.size(); ++row) {
      if (read(rank).round_of(pace_.cells[row].step) == nullptr) continue;
      charge.steps.push_back(pace_.cells[row].step);
      charge.own_cost += each;
      if (pace_.cells[row].last_rank != rank) continue;
      // Far more than that is another cause's.
      charged.emplace_back(
          row, late_[row] < limit::kOtherCause * each ? late_[row] : static_cast<float>(each));
      charge.cost += charged.back().second;
    }
    if (!try_charge(charge)) return false;
    for (const auto& [row, time] : charged) late_[row] -= time;
    return true;
  }

  void find_lasting(int64_t rank) {
    Times leads;
    for (const Pace::Cell& cell : pace_.cells) {
      const Round* round = read(rank).round_of(cell.step);
      leads.push_back(round != nullptr ? static_cast<float>(cell.lead(round->own, round->wait))
                                       : 0);
    }
    if (charge_burden(rank)) return;
    std::vector<size_t> rows;
    if (is_always_late(leads)) {
      for (size_t row = 0; row < leads.size(); ++row) rows.push_back(row);
      if (charge_rows(new_charge(Pattern::steady, alike(rank)), rows, leads)) return;
    }
    // What it gains while another is late is no level to rise from.
    Times rest = leads;
    for (float& lead : rest) lead = std::max(lead, 0.0F);
    for (size_t round = 0; round < limit::kMostEpisodes; ++round) {
      const auto level = diagnose::fit_level(rest);
      if (!level || level->mean_rise() < limit::kLeastLead * typical_ ||
          !level->stands_out(limit::kDeviationsWithCause))
        return;
      rows = level->claim().rows;
      charge_rows(new_charge(Pattern::episode, alike(rank)), rows, leads);
      for (const size_t row : rows) rest[row] = static_cast<float>(level->base);
    }
  }

  [[nodiscard]] bool is_always_late(std::span<const float> leads) const {
    const size_t parts =
        std::clamp<size_t>(leads.size() / limit::kFewestRounds, 1, limit::kLateParts);
    const double usual = steptable::median(leads);
    size_t spared = 0;
    for (size_t part = 0; part < parts; ++part) {
      const size_t first = part * leads.size() / parts;
      spared += steptable::median(leads.subspan(first, (part + 1) * leads.size() / parts - first)) <
                        limit::kSparedPart * usual
                    ? 1
                    : 0;
    }
    const auto ahead = std::ranges::count_if(leads, [](float lead) { return lead > 0; });
    return usual >= limit::kLeastLead * typical_ && spared <= parts / limit::kLateParts &&
           static_cast<double>(ahead) >= limit::kLateRounds * static_cast<double>(leads.size());
  }

  // Episodes of one cause become one finding, which rotates if they are of several ranks.
  void merge_turns() {
    for (size_t index = found_.size(); index-- > 0;) {
      const Finding& later = found_[index];
      const auto earlier = std::ranges::find_if(found_, [&](const Finding& finding) {
        return finding.scope == later.scope && finding.text("cause") == later.text("cause") &&
               (finding.ranks == later.ranks ||
                (finding.text("pattern") == "episode" && later.text("pattern") == "episode"));
      });
      if (earlier == found_.end() || &*earlier == &later) continue;
      join_episodes(*earlier, later);
      found_.erase(found_.begin() + static_cast<ptrdiff_t>(index));
    }
  }

  void find_scattered() {
    diagnose::Claim claim;
    for (const size_t row : rows_later_than(limit::kLeastLateSpike * typical_))
      claim.add(row, late_[row]);
    claim = claim.without_small();
    const Tally tally = tally_of(claim.rows);
    if (tally.empty()) return;
    Charge charge = charge_alone(tally.front().second, claim.rows);
    const bool fixed =
        tally.front().first >=
            (by_own_.size() > 2 ? limit::kFixedAmongMany : limit::kFixedAmongTwo) * claim.cost() ||
        has_cause_of_its_own(charge, charge_alone(tally[1].second, claim.rows));
    if (!fixed) {
      charge.pattern = Pattern::rotating;
      for (size_t index = 1; index < tally.size(); ++index)
        charge.ranks.push_back(tally[index].second);
      for (const size_t row : claim.rows) {
        if (pace_.cells[row].last_rank == charge.ranks.front()) continue;
        charge.others_steps.push_back(pace_.cells[row].step);
        charge.cost += late_[row];
      }
    }
    try_charge(charge);
  }

  [[nodiscard]] Charge charge_alone(int64_t rank, std::span<const size_t> rows) const {
    Charge charge = new_charge(Pattern::spikes, {rank});
    for (const size_t row : rows) {
      if (pace_.cells[row].last_rank != rank) continue;
      charge.steps.push_back(pace_.cells[row].step);
      charge.cost = charge.own_cost += late_[row];
    }
    return charge;
  }

  // Noise makes other ranks late too, which is no taking of turns.
  bool has_cause_of_its_own(const Charge& charge, const Charge& other) {
    const auto cause_of = [&](const Charge& its) {
      const auto finding = judge(its, read(its.ranks.front()), peer_of(its.ranks.front()));
      return finding ? std::string(finding->text("cause")) : "";
    };
    const std::string cause = cause_of(charge);
    return (cause == "gc" || cause == "data" || cause == "compile" || cause == "checkpoint") &&
           cause != cause_of(other);
  }

  std::map<int64_t, read::Rank> ranks_;
  const read::Selection& selection_;
  std::string step_name_;
  const Pace& pace_;
  double total_;
  double typical_ = 0;
  Times late_;  // of each cell, until somebody is blamed for it
  std::vector<Pace::Rank> by_own_;
  std::map<int64_t, Suspect> read_;
  Findings found_;
};

// What another rank loses while it would have waited anyway is no loss.
bool is_within_the_wait(const Finding& finding, const Finding& straggler) {
  const bool on_others = std::ranges::none_of(finding.ranks, [&](int64_t rank) {
    return std::ranges::binary_search(straggler.ranks, rank);
  });
  return on_others && finding.has("step_count") &&
         static_cast<double>(finding.cost) / finding.number("step_count") <=
             limit::kWithinWait * straggler.number("late_ns") / straggler.number("step_count");
}

bool blames_the_same_time(const Finding& finding, const Finding& straggler) {
  if (finding.attempt != straggler.attempt || finding.cost == 0 ||
      finding.kind == diagnose::Kind::hang || finding.kind == diagnose::Kind::straggler ||
      share_within(finding, straggler) < limit::kSameSteps) {
    return false;
  }
  if (is_within_the_wait(finding, straggler)) return true;
  const bool on_culprits = std::ranges::includes(straggler.ranks, finding.ranks);
  if (finding.may_be_waiting && (!on_culprits || straggler.text("culprit") == "rotating"))
    return true;
  const bool same_cause =
      finding.scope == straggler.scope || name_of(finding.kind) == straggler.text("cause");
  return std::ranges::binary_search(straggler.ranks, finding.rank) && same_cause;
}

// A steady delay is in the thinned steps too, as far as they are longer than a round without it.
void extend_to_thinned(Finding& straggler, const Pace& pace) {
  if (pace.thinned_steps == 0 || straggler.text("pattern") != "steady") return;
  const auto rounds = static_cast<double>(pace.cells.size());
  const double each = static_cast<double>(straggler.cost) / rounds;
  const double step = pace.thinned_ns / pace.thinned_steps;
  const double fits = std::min(each, step - (pace.total_ns() / rounds - each));
  if (!diagnose::is_in_thinned_steps(fits, each, step)) return;
  straggler.cost += std::llround(fits * pace.thinned_steps);
  straggler.note("late_ns", straggler.cost);
  straggler.note_whole("step_count", straggler.number("step_count") + pace.thinned_steps);
  straggler.steps = {{pace.first_step, pace.last_step}};
}

// Returns whether it is worth a finding still.
bool keep_the_rest(Finding& finding, const Finding& straggler) {
  const int64_t rest = finding.cost - straggler.cost;
  if (finding.may_be_waiting || rest < straggler.cost / 2) return false;
  finding.share *= static_cast<double>(rest) / static_cast<double>(finding.cost);
  finding.cost = rest;
  finding.note("under_straggler_ns", finding.whole("under_straggler_ns") + straggler.cost);
  return finding.share >= limit::kLeastShare;
}

}  // namespace

void find_stragglers(const read::Run& run, const read::Selection& selection, const Paces& paces,
                     Findings& findings) {
  for (const auto& [key, pace] : paces) {
    if (pace.ranks.size() < 2 ||
        pace.cells.size() < (pace.is_of_trace ? limit::kFewestTracedRounds : limit::kFewestRounds))
      continue;
    std::map<int64_t, read::Rank> ranks;
    for (read::Rank& rank : run.ranks(selection)) {
      if (rank.front()->attempt == key.attempt) ranks[rank.front()->rank] = std::move(rank);
    }
    double run_ns = 0;
    double rounds_ns = 0;  // the part of it in which a straggler can be seen
    double slack = 0;      // in a step, as another stage is slower anyway

    for (const auto& [other_key, other] : paces) {
      if (other_key.attempt != key.attempt) continue;
      run_ns = std::max(run_ns, other.total_ns() + other.thinned_ns);
      rounds_ns = std::max(rounds_ns, other.total_ns());
      if (other_key.step_name == key.step_name)
        slack = std::max(slack, other.typical_own() - pace.typical_own());
    }
    for (Finding& straggler : Inquiry(std::move(ranks), selection, key.step_name, pace).find()) {
      const auto seen = static_cast<double>(straggler.cost);
      extend_to_thinned(straggler, pace);
      // A pipeline still fills and drains through that rank.
      const auto most = static_cast<double>(straggler.cost);
      const double least = std::max(most - slack * straggler.number("step_count"), 0.0);
      straggler.set_gain({(least + most) / 2, least, most});

      straggler.share = static_cast<double>(straggler.cost) / run_ns;
      if (straggler.share * run_ns * (seen / std::max(most, 1.0)) < limit::kLeastShare * rounds_ns)
        continue;
      Findings kept;
      for (Finding& finding : findings) {
        const bool twice = blames_the_same_time(finding, straggler);
        if (twice && is_within_the_wait(finding, straggler)) continue;
        if (twice && !finding.may_be_waiting && straggler.where.empty()) {
          straggler.where = finding.where;
          straggler.stacks = finding.stacks;
        }
        if (!twice || keep_the_rest(finding, straggler)) kept.push_back(std::move(finding));
      }
      findings = std::move(kept);
      findings.push_back(std::move(straggler));
    }
  }
}

}  // namespace stepscope::ranks
