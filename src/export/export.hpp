// The formats that the engine streams.
#pragma once

#include <functional>

#include "read/run.hpp"

namespace stepscope::exporting {

// Takes the next bytes, and how much of the work is done, from 0 to 1. It may throw to stop.
using Destination = std::function<void(std::string_view bytes, double progress)>;

// Each returns warnings about what its format could not hold.
using Warnings = std::vector<std::string>;
Warnings write_chrome(const read::Run& run, const read::Selection& selection,
                      const Destination& to);
Warnings write_perfetto(const read::Run& run, const read::Selection& selection,
                        const Destination& to);
Warnings write_speedscope(const read::Run& run, const read::Selection& selection,
                          const Destination& to);

// One event file. TensorBoard wants one for each rank.
Warnings write_tensorboard(const read::Run& run, const read::Selection& selection,
                           const Destination& to);

}  // namespace stepscope::exporting
