#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "python/auto/code_copy.hpp"
#include "python/record/frame_layout.hpp"
#include "watch/stack_source.hpp"

namespace stepscope::python {

// Reads Python stacks without the GIL. It follows no pointer itself: the kernel copies for it, and
// refuses where a thread has freed the memory meanwhile.
class StackReader final : public watch::StackSource {
 public:
  // Files under `platform` belong to Python, a framework or stepscope.
  StackReader(FrameLayout layout, std::vector<std::string> platform);

  [[nodiscard]] std::unique_ptr<StackReader> another() const {
    return std::make_unique<StackReader>(layout_, platform_);
  }

  std::vector<Thread> threads() override;
  bool read(uintptr_t thread, Positions& positions) override;
  std::vector<format::Frame> describe(const Positions& positions) override;

  // These three may be called beside the others.
  [[nodiscard]] format::Frame::Owner owner_of(std::string_view file) const;
  void name_threads(std::map<unsigned long, std::string> names);
  // From now on, this line and the frames around it enclose the loop.
  void set_entry(std::string file, uint32_t line);

 private:
  static constexpr size_t kPage = 4096;

  struct Known {
    CodeCopy code;
    format::Frame::Owner owner;
  };

  template <class T>
  bool peek(uintptr_t address, T& value);

  FrameLayout layout_;
  std::vector<std::string> platform_;
  PyInterpreterState* interpreter_ = PyInterpreterState_Get();
  std::unordered_map<uintptr_t, Known> codes_;
  uintptr_t page_address_ = 0;
  std::array<char, kPage> page_{};

  std::mutex names_mutex_;
  std::map<unsigned long, std::string> names_;
  std::pair<std::string, uint32_t> entry_;
};

}  // namespace stepscope::python
