#include <numeric>

#include "probe/machine.hpp"

namespace stepscope::probe::machine {
namespace {

std::vector<int64_t> numbers_in(std::string_view line) {
  std::vector<int64_t> numbers;
  for (const std::string_view word : split(line, ' ')) {
    if (const auto number = number_after(word)) numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

std::optional<CpuTimes> cpu_times(KernelFiles& files) {
  enum Column : uint8_t { idle = 3, io_wait = 4, steal = 7 };  // later ones repeat earlier ones
  const std::string_view text = files.read("/proc/stat");
  const std::vector<int64_t> ticks = numbers_in(text.substr(0, text.find('\n')));
  if (ticks.size() <= steal) return std::nullopt;
  const int64_t total = std::accumulate(ticks.begin(), ticks.begin() + steal + 1, int64_t{0});
  return CpuTimes{.busy = total - ticks[idle] - ticks[io_wait] - ticks[steal],
                  .total = total,
                  .io_wait = ticks[io_wait],
                  .steal = ticks[steal]};
}

std::optional<Memory> memory(KernelFiles& files) {
  const std::string_view text = files.read("/proc/meminfo");
  const auto total = number_after(text, "MemTotal:");
  const auto available = number_after(text, "MemAvailable:");
  if (!total || !available) return std::nullopt;
  Memory memory{.total = *total * 1024, .available = *available * 1024};
  const auto swap = number_after(text, "SwapTotal:");
  const auto free_swap = number_after(text, "SwapFree:");
  if (swap && free_swap) memory.swap_used = (*swap - *free_swap) * 1024;
  return memory;
}

// Unlike /proc/diskstats, these count a byte once, however many devices it passes through.
std::optional<Traffic> disk(KernelFiles& files) {
  const std::string_view text = files.read("/proc/vmstat");
  const auto in = number_after(text, "pgpgin ");
  const auto out = number_after(text, "pgpgout ");
  return in && out ? std::optional(Traffic{*in * 1024, *out * 1024}) : std::nullopt;
}

std::optional<Traffic> network(KernelFiles& files) {
  constexpr size_t kSentColumn = 8;
  const std::string_view text = files.read("/proc/self/net/dev");
  if (text.empty()) return std::nullopt;
  Traffic traffic;
  for (const std::string_view line : split(text, '\n')) {
    const size_t colon = line.rfind(':');
    if (colon == std::string_view::npos || line.substr(0, colon).ends_with(" lo")) continue;
    const std::vector<int64_t> counts = numbers_in(line.substr(colon + 1));
    if (counts.size() <= kSentColumn) return std::nullopt;
    traffic.in += counts.front();
    traffic.out += counts[kSentColumn];
  }
  return traffic;
}

}  // namespace stepscope::probe::machine
