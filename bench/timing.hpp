// What the C++ benchmarks share.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace stepscope::bench {

using Clock = std::chrono::steady_clock;
using Results = std::map<std::string, double>;

inline double ns_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

template <class Body>
[[gnu::noinline]] double ns_each(int count, Body body) {
  const auto start = Clock::now();
  for (int i = 0; i < count; ++i) {
    body();
    asm volatile("" ::: "memory");
  }
  return ns_since(start) / count;
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

inline double resident_bytes() {
  double size = 0;
  double pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * getpagesize();
}

// As one line of JSON.
inline void print(const Results& results) {
  const char* separator = "";
  std::printf("{");
  for (const auto& [name, value] : results) {
    std::printf("%s\"%s\": %f", std::exchange(separator, ", "), name.c_str(), value);
  }
  std::printf("}\n");
}

}  // namespace stepscope::bench
