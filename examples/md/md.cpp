// A Lennard-Jones fluid in a periodic box, with neighbour lists and velocity Verlet.
//
//   cmake -S examples/md -B build/md -Dstepscope_DIR="$(stepscope cmake-dir)"
//   cmake --build build/md
//   STEPSCOPE_RECORD=runs/md build/md/md [STEPS] && stepscope report runs/md
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <stepscope/stepscope.hpp>
#include <vector>

namespace {

using Vector = std::array<double, 3>;

constexpr size_t kAtomsPerSide = 10;
constexpr size_t kAtoms = kAtomsPerSide * kAtomsPerSide * kAtomsPerSide;
constexpr double kSpacing = 1.1;
constexpr double kBox = kAtomsPerSide * kSpacing;
constexpr double kCutoff = 2.5;
constexpr double kSkin = 0.5;
constexpr double kTimeStep = 0.003;
constexpr long kStepsPerNeighbourList = 15;

double squared(const Vector& v) { return v[0] * v[0] + v[1] * v[1] + v[2] * v[2]; }

double pair_energy(double inverse_sixth) { return 4 * inverse_sixth * (inverse_sixth - 1); }

class Fluid {
 public:
  Fluid() {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run is the same
    std::normal_distribution<double> thermal;
    for (size_t atom = 0; atom < kAtoms; ++atom) {
      for (size_t axis = 0, cell = atom; axis < 3; ++axis, cell /= kAtomsPerSide) {
        positions_[atom][axis] = kSpacing * static_cast<double>(cell % kAtomsPerSide);
        velocities_[atom][axis] = thermal(random);
      }
    }
    list_neighbours();
    compute_forces();
  }

  void list_neighbours() {
    STEPSCOPE_SCOPE("neighbours");
    pairs_.clear();
    for (size_t a = 0; a < kAtoms; ++a) {
      for (size_t b = 0; b < a; ++b) {
        if (squared(separation(a, b)) < (kCutoff + kSkin) * (kCutoff + kSkin)) {
          pairs_.emplace_back(a, b);
        }
      }
    }
  }

  void advance() {
    push(true);
    compute_forces();
    push(false);
  }

  [[nodiscard]] double energy_per_atom() const {
    double energy = potential_;
    for (const Vector& velocity : velocities_) energy += squared(velocity) / 2;
    return energy / kAtoms;
  }

 private:
  [[nodiscard]] Vector separation(size_t a, size_t b) const {
    Vector apart{};
    for (size_t axis = 0; axis < 3; ++axis) {
      apart[axis] = positions_[a][axis] - positions_[b][axis];
      apart[axis] -= kBox * std::nearbyint(apart[axis] / kBox);
    }
    return apart;
  }

  void compute_forces() {
    STEPSCOPE_SCOPE("forces", {.flops = 40.0 * static_cast<double>(pairs_.size())});
    const double at_cutoff = pair_energy(std::pow(kCutoff, -6));
    forces_.assign(kAtoms, {});
    potential_ = 0;
    for (const auto& [a, b] : pairs_) {
      const Vector apart = separation(a, b);
      const double distance2 = squared(apart);
      if (distance2 >= kCutoff * kCutoff) continue;
      const double inverse_sixth = 1 / (distance2 * distance2 * distance2);
      const double strength = 24 * inverse_sixth * (2 * inverse_sixth - 1) / distance2;
      potential_ += pair_energy(inverse_sixth) - at_cutoff;
      for (size_t axis = 0; axis < 3; ++axis) {
        forces_[a][axis] += strength * apart[axis];
        forces_[b][axis] -= strength * apart[axis];
      }
    }
  }

  void push(bool and_move) {
    STEPSCOPE_SCOPE("integrate");
    for (size_t atom = 0; atom < kAtoms; ++atom) {
      for (size_t axis = 0; axis < 3; ++axis) {
        velocities_[atom][axis] += kTimeStep / 2 * forces_[atom][axis];
        if (and_move) positions_[atom][axis] += kTimeStep * velocities_[atom][axis];
      }
    }
  }

  std::vector<Vector> positions_{kAtoms};
  std::vector<Vector> velocities_{kAtoms};
  std::vector<Vector> forces_{kAtoms};
  std::vector<std::pair<size_t, size_t>> pairs_;
  double potential_ = 0;
};

}  // namespace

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
