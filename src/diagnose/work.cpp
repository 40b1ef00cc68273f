// A step that did more is not a slower one.
#include "diagnose/detectors.hpp"

namespace stepscope::diagnose {

void allow_for_work(Ledger& ledger) {
  Loop& loop = ledger.loop;
  const double usual_work = median(loop.work);
  if (usual_work <= 0 || std::ranges::count(loop.work, loop.work.front()) == std::ssize(loop.work))
    return;
  for (size_t index = 0; index < loop.columns.size(); ++index) {
    Times& cells = loop.columns[index].ns;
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
    const double steepest = std::max(quantile(rates, 0.25) * 1.05, 0.0);
    const double slope = std::clamp(fit_line(loop.work, calm_cells).slope, 0.0, steepest);
    for (size_t row = 0; row < cells.size(); ++row) {
      cells[row] -= static_cast<float>(slope * (loop.work[row] - usual_work));
    }
  }
  ledger.measure_columns();
}

}  // namespace stepscope::diagnose
