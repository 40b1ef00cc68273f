// The same simulation under MPI. It is built beside md.cpp where CMake finds MPI.
//
//   stepscope run -o runs/mpi -- mpirun -n 2 build/md/md_mpi [STEPS [blocks]]
//
// With `blocks`, each rank takes a block of atoms. Later atoms list more pairs, so the last rank
// holds the others up.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "fluid.hpp"

namespace {

// The category tells stepscope that this time is spent waiting for the other ranks.
void sum_over_all(double* values, size_t count) {
  STEPSCOPE_SCOPE("allreduce", {.cat = "collective"});
  MPI_Allreduce(MPI_IN_PLACE, values, static_cast<int>(count), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

size_t ask(int (*question)(MPI_Comm, int*)) {
  int answer = 0;
  question(MPI_COMM_WORLD, &answer);
  return static_cast<size_t>(answer);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const size_t rank = ask(MPI_Comm_rank);
  const size_t ranks = ask(MPI_Comm_size);
  const long steps = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1000;
  const bool in_blocks = argc > 2 && std::string_view(argv[2]) == "blocks";
  Fluid fluid(in_blocks ? Share{rank * kAtoms / ranks, (rank + 1) * kAtoms / ranks, 1, sum_over_all}
                        : Share{rank, kAtoms, ranks, sum_over_all});
  for (long step = 0; step < steps; ++step) {
    STEPSCOPE_STEP("md");
    if (step % kStepsPerNeighbourList == 0) fluid.list_neighbours();
    fluid.advance();
    stepscope::metric("energy", fluid.energy_per_atom());
    stepscope::work(static_cast<double>(fluid.pairs()), "pairs");
  }
  if (rank == 0) std::printf("energy per atom: %.6f\n", fluid.energy_per_atom());
  MPI_Finalize();
}
