#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "format/chunk.hpp"
#include "os/descriptor.hpp"

namespace stepscope::vor {

// The sampler's latest readings of this process's first GPU. They are taken from the process's own
// capture as it grows, so that no second thread asks the driver.
class GpuReadings {
 public:
  // Catches up with the capture in `run`, which is empty while nothing records.
  void update(uint32_t recording, const std::filesystem::path& run);

  // `system` is in the order of kKnownColumns. What has not been read is NaN.
  void fill(std::span<double> system) const;

 private:
  void find_capture(const std::filesystem::path& run);
  [[nodiscard]] bool read_chunks();
  [[nodiscard]] bool take(const format::Chunk& chunk);

  uint32_t recording_ = 0;
  os::Descriptor capture_;
  size_t offset_ = 0;
  size_t size_ = 0;     // when it was last read
  std::string prefix_;  // such as "gpu0", once a GPU is sampled
  std::map<std::string, double, std::less<>> latest_;
};

}  // namespace stepscope::vor
