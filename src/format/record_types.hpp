// The one table of the records that a chunk may have.
#pragma once

#include <array>
#include <cstdint>

namespace stepscope::format {

namespace trait {
inline constexpr uint8_t kNews = 1;       // a row of it is worth an append
inline constexpr uint8_t kData = 2;       // it says something of the program
inline constexpr uint8_t kOfScopes = 4;   // it is left out under a size cap
inline constexpr uint8_t kNames = 8;      // other rows refer to it, so every chunk repeats it
inline constexpr uint8_t kReplaced = 16;  // its rows may change, and a sequel then has them all
}  // namespace trait

#define STEPSCOPE_RECORD_TYPES(X)                  \
  X(status, 1, 0)                                  \
  X(strings, 2, kNames)                            \
  X(properties, 3, kReplaced)                      \
  X(ending, 4, 0)                                  \
  X(tracks, 5, kReplaced)                          \
  X(sites, 6, kNames | kOfScopes)                  \
  X(steps, 7, kNews | kData)                       \
  X(open_steps, 8, kData | kReplaced)              \
  X(open_scopes, 9, kOfScopes)                     \
  X(edges, 10, kNews | kData | kOfScopes)          \
  X(spans, 11, kNews | kData | kOfScopes)          \
  X(open_spans, 12, kData | kOfScopes | kReplaced) \
  X(series, 13, kNames)                            \
  X(plain_values, 14, kNews)                       \
  X(events, 15, kNews | kData)                     \
  X(tickets, 16, kOfScopes)                        \
  X(device_intervals, 17, kNews | kOfScopes)       \
  X(memory, 18, kNews | kOfScopes)                 \
  X(stacks, 24, kNews)                             \
  X(lags, 28, kNews)                               \
  X(values, 29, kNews)

enum class RecordType : uint8_t {
#define STEPSCOPE_NAME(name, number, traits) name = (number),
  STEPSCOPE_RECORD_TYPES(STEPSCOPE_NAME)
#undef STEPSCOPE_NAME
};

inline constexpr size_t kRecordTypes = 32;

inline constexpr std::array<uint8_t, kRecordTypes> kTraits = [] {
  using namespace trait;
  std::array<uint8_t, kRecordTypes> all{};
#define STEPSCOPE_TRAITS(name, number, traits) all.at(number) = (traits);
  STEPSCOPE_RECORD_TYPES(STEPSCOPE_TRAITS)
#undef STEPSCOPE_TRAITS
  return all;
}();

constexpr bool has_trait(size_t type, uint8_t trait) { return (kTraits[type] & trait) != 0; }

}  // namespace stepscope::format
