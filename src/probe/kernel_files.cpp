#include "probe/kernel_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "os/process.hpp"

namespace stepscope::probe {

std::string_view KernelFiles::read(os::Descriptor& file, std::string_view path) {
  constexpr size_t kPage = 4096;
  const bool open = file || file.open((root_ + std::string(path)).c_str(), O_RDONLY);
  ssize_t got = open ? 0 : -1;
  size_t size = 0;
  // The kernel hands out about a page at a time, so a much shorter piece is the last.
  for (bool more = open; more; more = got > static_cast<ssize_t>(kPage / 2)) {
    buffer_.resize(std::max(buffer_.size(), size + 2 * kPage));
    got = pread(file.get(), buffer_.data() + size, buffer_.size() - size, static_cast<off_t>(size));
    size += static_cast<size_t>(std::max<ssize_t>(got, 0));
  }
  bytes_read += static_cast<int64_t>(size);
  if (got >= 0) return {buffer_.data(), size};
  const std::string why = os::describe_error(errno);
  problem_ = "cannot read " + std::string(path) + ": " + why;
  file.close();
  return {};
}

std::string_view KernelFiles::read(std::string_view path) {
  auto* slot = std::ranges::find(slots_, path, &Slot::path);
  if (slot == slots_.end()) {
    slot = &slots_[next_slot_++ % slots_.size()];
    slot->file.close();
    slot->path = path;
  }
  // The program may have closed it and reused its number. Asking costs as much as reading.
  constexpr int64_t kTrustNs = 10'000'000;
  if (const int64_t now = os::monotonic_ns(); now >= slot->trusted_until) {
    slot->trusted_until = now + kTrustNs;
    if (!slot->file.status()) slot->file.close();
  }
  return read(slot->file, path);
}

std::string_view KernelFiles::read_once(std::string_view path) {
  os::Descriptor file;
  return read(file, path);
}

void KernelFiles::close(std::string_view path) {
  auto* slot = std::ranges::find(slots_, path, &Slot::path);
  if (slot != slots_.end()) slot->file.close();
}

void KernelFiles::close_all() {
  for (Slot& slot : slots_) slot.file.close();
}

std::optional<int64_t> number_after(std::string_view text, std::string_view label) {
  const size_t at = text.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(std::min(text.find_first_not_of(" \t", at + label.size()), text.size()));
  int64_t value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  return parsed.ec == std::errc() ? std::optional(value) : std::nullopt;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

}  // namespace stepscope::probe
