// What held memory at one moment, as a property of the capture has it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace stepscope::format {

inline constexpr std::string_view kCensusPrefix = "census.";
inline constexpr std::string_view kWorkerCensusPrefix = "worker_census.";
inline constexpr int64_t kKeptCensuses = 8;

struct Tally {
  double host = 0;  // these two are bytes
  double device = 0;
  double arrays = 0;
  double graph_nodes = 0;
  double foreign = 0;  // objects of extensions, whose memory is out of sight

  void add(const Tally& more, double times = 1);
  [[nodiscard]] double bytes(bool on_device) const { return on_device ? device : host; }
};

struct Holder {
  std::string name;  // an expression
  std::string type;
  std::string shape;    // of its largest array
  std::string example;  // the largest of its parts, if many of them grow
  std::string where;    // the one line that adds to it
  double entries = 0;
  double most_entries = 0;  // 0 if it has no bound
  Tally size;
  double new_entries = 0;  // these two since the census before
  Tally growth;
};

struct Census {
  int64_t number = 0;
  int64_t time = 0;  // by the wall clock
  int64_t duration = 0;
  bool complete = true;
  int64_t uncollected = 0;              // new objects, while the collector is off
  std::map<std::string, double> steps;  // by name, since the census before
  std::vector<Holder> growing;
  std::vector<Holder> largest;
};

std::string spell_census(const Census& census);
std::optional<Census> parse_census(std::string_view text);

}  // namespace stepscope::format
