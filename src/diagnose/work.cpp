// A step that did more is not a slower one.
#include <algorithm>
#include <iterator>

#include "diagnose/detectors.hpp"

namespace stepscope::diagnose {
namespace {

// Where the program does not say how much a step did, a forward pass on k times the usual input,
// such as a whole prompt among single tokens, may take k times as long.
void allow_for_input(Ledger& ledger, const Cells& sizes) {
  Times known;
  std::ranges::copy_if(sizes, std::back_inserter(known), [](float size) { return size > 0; });
  const double usual_size = median(known);
  if (usual_size <= 0) return;
  for (size_t index = 0; index < ledger.loop.columns.size(); ++index) {
    Times& cells = ledger.loop.columns[index].ns.edit();
    const double usual = ledger.usual[index];
    for (size_t row = 0; row < cells.size() && usual > 0; ++row) {
      if (sizes[row] > usual_size && cells[row] > usual) {
        const double allowed = usual * (sizes[row] / usual_size - 1);
        cells[row] = static_cast<float>(std::max(usual, cells[row] - allowed));
      }
    }
  }
  ledger.measure_columns();
}

}  // namespace

void allow_for_work(Ledger& ledger) {
  Loop& loop = ledger.loop;
  if (const auto sizes = loop.metrics.find("input_bytes");
      sizes != loop.metrics.end() &&
      (loop.work.empty() || loop.work_was_found || loop.name == "generate")) {
    allow_for_input(ledger, sizes->second);
    if (loop.work_was_found) return;
  }
  const double usual_work = median(loop.work);
  if (usual_work <= 0 || std::ranges::count(loop.work, loop.work.front()) == std::ssize(loop.work))
    return;
  for (size_t index = 0; index < loop.columns.size(); ++index) {
    Times& cells = loop.columns[index].ns.edit();
    if (ledger.usual[index] <= 0) continue;
    // Between a fixed cost and one in proportion to the work, fitted without the stalls.
    Times rates;
    for (size_t row = 0; row < cells.size(); ++row) {
      if (loop.work[row] > 0) rates.push_back(cells[row] / loop.work[row]);
    }
    const double rate = median(rates);
    Times calm_cells = cells;
    for (size_t row = 0; row < cells.size(); ++row) {
      const double most = 2 * std::max(ledger.usual[index], rate * loop.work[row]);
      calm_cells[row] = std::min(cells[row], static_cast<float>(most));
    }
    const double steepest =
        std::max(quantile(rates, limit::kCalmQuantile) * limit::kSteepestWork, 0.0);
    const double slope = std::clamp(fit_line(loop.work, calm_cells).slope, 0.0, steepest);
    for (size_t row = 0; row < cells.size(); ++row) {
      cells[row] -= static_cast<float>(slope * (loop.work[row] - usual_work));
    }
  }
  ledger.measure_columns();
}

}  // namespace stepscope::diagnose
