// A Tracy zone and a stepscope scope, in turns. `beside_tracy RUN` prints one line of JSON.
#include <stepscope/stepscope.hpp>
#include <tracy/Tracy.hpp>

#include "timing.hpp"

int main(int /*argc*/, char** argv) {
  using namespace stepscope::bench;
  constexpr int kRounds = 41;
  constexpr int kCount = 250'000;
  stepscope::start(argv[1]);
  std::vector<double> scopes;
  std::vector<double> zones;
  double grown = 0;
  for (int round = 0; round < kRounds; ++round) {
    scopes.push_back(ns_each(kCount, [] { STEPSCOPE_SCOPE("scope"); }));
    stepscope::flush();
    const double before = resident_bytes();
    zones.push_back(ns_each(kCount, [] { ZoneScopedN("zone"); }));
    grown += resident_bytes() - before;
  }
  print({{"scope", median(scopes)}, {"zone", median(zones)}, {"bytes", grown / kRounds / kCount}});
}
