#pragma once

#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <type_traits>

#include "os/mapping.hpp"

namespace stepscope::read {

// Room for many plain values, not initialised. On a long run, page faults would otherwise cost
// more than decoding does, so large ones ask for huge pages.
template <class T>
class BigArray {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  BigArray() = default;
  explicit BigArray(size_t capacity) {
    constexpr size_t kHugePage = 2 << 20;
    const size_t size = capacity * sizeof(T);
    const size_t alignment = size >= kHugePage ? kHugePage : alignof(std::max_align_t);
    const size_t rounded = (size / alignment + 1) * alignment;
    data_.reset(static_cast<T*>(std::aligned_alloc(alignment, rounded)));
    if (!data_) throw std::bad_alloc();
    if (size >= kHugePage) madvise(data_.get(), rounded, MADV_HUGEPAGE);
  }

  void push_back(const T& value) { data()[size_++] = value; }
  void resize(size_t size) { size_ = size; }

  [[nodiscard]] T* data() const { return data_.get(); }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] std::span<T> all() const { return {data(), size_}; }

 private:
  struct Free {
    void operator()(T* data) const { std::free(data); }
  };
  std::unique_ptr<T, Free> data_;
  size_t size_ = 0;
};

}  // namespace stepscope::read
