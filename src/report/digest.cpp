#include "report/digest.hpp"

#include "base/parallel.hpp"
#include "ranks/straggler.hpp"
#include "report/one_pass.hpp"
#include "report/wall_stats.hpp"
#include "steptable/gather.hpp"
#include "wording/wording.hpp"

namespace stepscope::report {
namespace {

constexpr size_t kMostBlocks = 256;

Digest digest_rank(const read::Rank& rank, const read::Selection& selection, Parts parts,
                   bool among_ranks) {
  Digest digest;
  {
    const read::RankView view(rank, selection);
    RankReading reading = parts == Parts::all
                              ? read_once(view, selection, among_ranks)
                              : RankReading{.table = steptable::gather(view, {}, among_ranks)};
    digest.totals = std::move(reading.totals);
    digest.totals.tree.count_as_one_rank();
    if (among_ranks) digest.paces = ranks::paces_of(reading.table, selection);
    const predict::WindowReplays windows = predict::replay_windows(view, reading.table, selection);
    base::parallel_for(parts == Parts::all ? 2 : 1, [&](size_t task, size_t /*worker*/) {
      if (task == 0) {
        digest.diagnosis = diagnose::diagnose(view, selection, reading.table, windows);
      } else {
        add_wall_stats(reading.table, windows, selection, digest.totals.steps);
        digest.budget = budget::make_budget(view, selection, reading.table);
      }
    });
  }
  for (const read::Process* process : rank) {
    std::ranges::move(process->capture.warnings(), std::back_inserter(digest.warnings));
    if (among_ranks) process->capture.release_pages();
  }
  return digest;
}

}  // namespace

void Digest::merge(Digest other) {
  totals.merge(std::move(other.totals));
  diagnosis.merge(std::move(other.diagnosis));
  if (other.budget && (!budget || other.budget->attempt > budget->attempt))
    budget = std::move(other.budget);
  for (auto& [key, pace] : other.paces) {
    const auto [known, is_new] = paces.try_emplace(key);
    if (is_new) {
      known->second = std::move(pace);
    } else {
      known->second.merge(pace);
    }
  }
  std::ranges::move(other.warnings, std::back_inserter(warnings));
}

std::vector<std::span<const read::Rank>> blocks_of(std::span<const read::Rank> ranks) {
  // Up to 16 ranks a block before there are more blocks, once there are 16.
  const size_t count =
      std::min({ranks.size(), std::max<size_t>(ranks.size() / 16, 16), kMostBlocks});
  std::vector<std::span<const read::Rank>> blocks;
  for (size_t block = 0; block < count; ++block) {
    const size_t first = block * ranks.size() / count;
    blocks.push_back(ranks.subspan(first, (block + 1) * ranks.size() / count - first));
  }
  return blocks;
}

Digest digest_block(std::span<const read::Rank> block, const read::Selection& selection,
                    Parts parts, bool among_ranks) {
  return base::parallel_reduce<Digest>(block.size(), [&](size_t index) {
    return digest_rank(block[index], selection, parts, among_ranks);
  });
}

Digest digest_run(const read::Run& run, const read::Selection& selection, Parts parts) {
  const std::vector<read::Rank> ranks = run.ranks(selection);
  const auto blocks = blocks_of(ranks);
  return base::parallel_reduce<Digest>(blocks.size(), [&](size_t index) {
    return digest_block(blocks[index], selection, parts, ranks.size() > 1);
  });
}

Report conclude(const read::Run& run, const read::Selection& selection, Digest digest,
                Parts parts) {
  Report report{.diagnosis = std::move(digest.diagnosis),
                .paces = std::move(digest.paces),
                .damage = std::move(digest.warnings),
                .budget = std::move(digest.budget)};
  diagnose::Findings& findings = report.diagnosis.findings;
  base::parallel_for(parts == Parts::all ? 2 : 1, [&](size_t task, size_t /*worker*/) {
    if (task == 1) {
      report.summary = analyze::summarize_totals(run, selection, std::move(digest.totals));
      return;
    }
    ranks::find_stragglers(run, selection, report.paces, findings);
    report.post_mortems = ranks::find_first_to_fail(run, selection, findings);
  });
  if (!report.paces.empty()) report.diagnosis.drop_findings_of_own_pauses();
  wording::word(findings);
  std::ranges::stable_sort(findings, std::greater(), &diagnose::Finding::cost);
  return report;
}

}  // namespace stepscope::report
