// One element of an array on a device, of a type that host.h describes.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "record/host.h"

namespace stepscope::record {

inline size_t element_size(int type) { return static_cast<size_t>(type & STEPSCOPE_ELEMENT_SIZE); }

inline double half_value(uint64_t bits) {
  const auto exponent = static_cast<int>((bits >> 10) & 0x1f);
  const auto fraction = static_cast<double>(bits & 0x3ff);
  const double size = exponent == 0      ? std::ldexp(fraction, -24)
                      : exponent != 0x1f ? std::ldexp(1024 + fraction, exponent - 25)
                      : fraction == 0    ? INFINITY
                                         : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

// The element is in the low bytes, and the others hold anything.
inline double element_value(int type, uint64_t bytes) {
  const size_t unused = 64 - 8 * element_size(type);
  switch (type & ~STEPSCOPE_ELEMENT_SIZE) {
    case STEPSCOPE_ELEMENT_SIGNED:
      return static_cast<double>(static_cast<int64_t>(bytes << unused) >> unused);
    case STEPSCOPE_ELEMENT_UNSIGNED:
      return static_cast<double>(bytes << unused >> unused);
    case STEPSCOPE_ELEMENT_BFLOAT:
      return std::bit_cast<float>(static_cast<uint32_t>(bytes << 16));
    default:
      return element_size(type) == 2   ? half_value(bytes)
             : element_size(type) == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bytes))
                                       : std::bit_cast<double>(bytes);
  }
}

}  // namespace stepscope::record
