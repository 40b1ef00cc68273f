// The tables of docs/python.md, ordered by attempt, rank and time.
#pragma once

#include "read/run.hpp"
#include "read/table.hpp"

namespace stepscope::read {

Table steps_table(const Run& run, const Selection& selection);
Table scopes_table(const Run& run, const Selection& selection);
Table metrics_table(const Run& run, const Selection& selection);
Table events_table(const Run& run, const Selection& selection);
Table samples_table(const Run& run, const Selection& selection);

}  // namespace stepscope::read
