// A simulation in one process.
//
//   cmake -S examples/md -B build/md -Dstepscope_DIR="$(stepscope cmake-dir)"
//   cmake --build build/md
//   STEPSCOPE_RECORD=runs/md build/md/md [STEPS] && stepscope report runs/md
#include <cstdio>
#include <cstdlib>

#include "fluid.hpp"

int main(int argc, char** argv) {
  const long steps = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1000;
  Fluid fluid;
  for (long step = 0; step < steps; ++step) {
    STEPSCOPE_STEP("md");
    if (step % kStepsPerNeighbourList == 0) fluid.list_neighbours();
    fluid.advance();
    stepscope::metric("energy", fluid.energy_per_atom());
    stepscope::work(kAtoms, "atom-steps");
  }
  std::printf("energy per atom: %.6f\n", fluid.energy_per_atom());
}
