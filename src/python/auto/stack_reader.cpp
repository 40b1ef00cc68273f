#include "python/auto/stack_reader.hpp"

#include <algorithm>
#include <cstring>

#include "os/process.hpp"

namespace stepscope::python {
namespace {

constexpr size_t kDeepest = 200;
constexpr size_t kMostThreads = 256;
constexpr size_t kMostCodes = 4096;

}  // namespace

StackReader::StackReader(FrameLayout layout, std::vector<std::string> platform)
    : layout_(layout), platform_(std::move(platform)) {}

// Frames lie side by side, so one copy of a page serves many.
template <class T>
bool StackReader::peek(uintptr_t address, T& value) {
  const uintptr_t page = address - address % kPage;
  if (address % sizeof value != 0 || page == 0) return false;
  if (page != page_address_) {
    page_address_ = os::copy_safely(page_.data(), page, kPage) ? page : 0;
    if (page_address_ == 0) return false;
  }
  std::memcpy(&value, page_.data() + address % kPage, sizeof value);
  return true;
}

bool StackReader::read(uintptr_t thread, Positions& positions) {
  positions.clear();
  page_address_ = 0;
  uintptr_t frame = 0;
  if (!peek(thread + layout_.top, frame) ||
      (layout_.top_is_boxed && !peek(frame + layout_.top_in_box, frame))) {
    return false;
  }
  for (size_t depth = 0; frame != 0 && depth < kDeepest; ++depth) {
    Position position{};
    char owner = 0;
    if (!peek(frame + layout_.code, position.code) ||
        !peek(frame + layout_.instruction, position.instruction) ||
        (layout_.owner && !peek(frame + *layout_.owner, owner)) ||
        !peek(frame + layout_.previous, frame)) {
      return false;
    }
    position.code &= ~FrameLayout::kTagBits;
    if (!layout_.owner || owner < layout_.first_foreign_owner) positions.push_back(position);
  }
  return true;
}

std::vector<format::Frame> StackReader::describe(const Positions& positions) {
  if (codes_.size() > kMostCodes) codes_.clear();
  std::vector<format::Frame> frames;
  std::vector<uintptr_t> checked;  // frames already refer to their texts
  for (const auto& [address, instruction] : positions) {
    auto known = codes_.find(address);
    if (std::ranges::count(checked, address) == 0) {
      const auto header = CodeCopy::read_header(address);
      if (!header) continue;
      if (known == codes_.end() || known->second.code.header != *header) {
        auto code = CodeCopy::read(*header);
        if (!code) continue;
        const auto owner = owner_of(code->file);
        known = codes_.insert_or_assign(address, Known{std::move(*code), owner}).first;
      }
      checked.push_back(address);
    }
    const auto& [code, owner] = known->second;
    frames.push_back({code.file, code.name, code.line_at(address, instruction), owner});
  }
  const std::scoped_lock lock(names_mutex_);
  bool around = false;
  for (format::Frame& frame : frames) {
    around = around || (frame.line == entry_.second && frame.file == entry_.first);
    frame.encloses_loop = around && frame.owner == format::Frame::Owner::user;
  }
  return frames;
}

void StackReader::set_entry(std::string file, uint32_t line) {
  const std::scoped_lock lock(names_mutex_);
  entry_ = {std::move(file), line};
}

format::Frame::Owner StackReader::owner_of(std::string_view file) const {
  using Owner = format::Frame::Owner;
  const auto is_installed = [](std::string_view path) {
    return path.find("site-packages/") != path.npos || path.find("dist-packages/") != path.npos;
  };
  // Packages may be installed inside the standard library's folder.
  const bool of_platform = std::ranges::any_of(platform_, [&](const std::string& folder) {
    return file.starts_with(folder) && !is_installed(file.substr(folder.size()));
  });
  return of_platform ? Owner::platform : is_installed(file) ? Owner::package : Owner::user;
}

std::vector<watch::StackSource::Thread> StackReader::threads() {
  std::vector<Thread> threads;
  const std::scoped_lock lock(names_mutex_);
  auto next = reinterpret_cast<uintptr_t>(PyInterpreterState_ThreadHead(interpreter_));
  for (PyThreadState state; next != 0 && threads.size() < kMostThreads &&
                            os::copy_safely(&state, next, sizeof state) &&
                            state.interp == interpreter_;) {
    const auto name = names_.find(state.thread_id);
    threads.push_back(
        {next, name != names_.end() ? name->second : "thread " + std::to_string(state.id)});
    next = reinterpret_cast<uintptr_t>(state.next);
  }
  std::ranges::reverse(threads);
  return threads;
}

void StackReader::name_threads(std::map<unsigned long, std::string> names) {
  const std::scoped_lock lock(names_mutex_);
  names_ = std::move(names);
}

}  // namespace stepscope::python
