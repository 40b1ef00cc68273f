// A Lennard-Jones fluid in a periodic box, with neighbour lists and velocity Verlet.
#pragma once

#include <array>
#include <cmath>
#include <random>
#include <stepscope/stepscope.hpp>
#include <vector>

using Vector = std::array<double, 3>;

inline constexpr size_t kAtomsPerSide = 10;
inline constexpr size_t kAtoms = kAtomsPerSide * kAtomsPerSide * kAtomsPerSide;
inline constexpr double kSpacing = 1.1;
inline constexpr double kBox = kAtomsPerSide * kSpacing;
inline constexpr double kCutoff = 2.5;
inline constexpr double kSkin = 0.5;
inline constexpr double kTimeStep = 0.003;
inline constexpr long kStepsPerNeighbourList = 15;

inline double squared(const Vector& v) { return v[0] * v[0] + v[1] * v[1] + v[2] * v[2]; }

inline double pair_energy(double inverse_sixth) { return 4 * inverse_sixth * (inverse_sixth - 1); }

// Every process has all the atoms, and finds the forces of some of their pairs.
struct Share {
  size_t first = 0;
  size_t end = kAtoms;
  size_t stride = 1;
  void (*sum_over_all)(double* values, size_t count) = nullptr;
};

class Fluid {
 public:
  explicit Fluid(Share share = {}) : share_(share) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run is the same
    std::normal_distribution<double> thermal;
    for (size_t atom = 0; atom < kAtoms; ++atom) {
      for (size_t axis = 0, cell = atom; axis < 3; ++axis, cell /= kAtomsPerSide) {
        positions_[atom][axis] = kSpacing * static_cast<double>(cell % kAtomsPerSide);
        velocities_[atom][axis] = thermal(random);
      }
    }
    list_neighbours();
    update_forces();
  }

  void list_neighbours() {
    STEPSCOPE_SCOPE("neighbours");
    pairs_.clear();
    for (size_t a = share_.first; a < share_.end; a += share_.stride) {
      for (size_t b = 0; b < a; ++b) {
        if (squared(separation(a, b)) < (kCutoff + kSkin) * (kCutoff + kSkin)) {
          pairs_.emplace_back(a, b);
        }
      }
    }
  }

  void advance() {
    push(true);
    update_forces();
    push(false);
  }

  [[nodiscard]] double energy_per_atom() const {
    double energy = potential_;
    for (const Vector& velocity : velocities_) energy += squared(velocity) / 2;
    return energy / kAtoms;
  }

  [[nodiscard]] size_t pairs() const { return pairs_.size(); }

 private:
  [[nodiscard]] Vector separation(size_t a, size_t b) const {
    Vector apart{};
    for (size_t axis = 0; axis < 3; ++axis) {
      apart[axis] = positions_[a][axis] - positions_[b][axis];
      apart[axis] -= kBox * std::nearbyint(apart[axis] / kBox);
    }
    return apart;
  }

  void update_forces() {
    compute_forces();
    if (share_.sum_over_all == nullptr) return;
    share_.sum_over_all(forces_.front().data(), 3 * kAtoms);
    share_.sum_over_all(&potential_, 1);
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

  Share share_;
  std::vector<Vector> positions_{kAtoms};
  std::vector<Vector> velocities_{kAtoms};
  std::vector<Vector> forces_{kAtoms};
  std::vector<std::pair<size_t, size_t>> pairs_;
  double potential_ = 0;
};
