// A walk's own memory. From malloc, it would stay in the heap of a program that is short of memory.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <new>
#include <utility>
#include <vector>

namespace stepscope::python {

template <class T>
struct Mapped {
  using value_type = T;
  static T* allocate(size_t count) {
    void* pages =
        mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    return static_cast<T*>(pages);
  }
  static void deallocate(T* pages, size_t count) { munmap(pages, count * sizeof(T)); }
  bool operator==(const Mapped&) const = default;
};

template <class T>
using Scratch = std::vector<T, Mapped<T>>;

class AddressSet {
 public:
  // False if it was there. It must not be 0.
  bool insert(uintptr_t address) {
    if (2 * count_ >= slots_.size()) grow();
    for (size_t slot = address * 0x9e3779b97f4a7c15 >> 32;; ++slot) {
      uintptr_t& found = slots_[slot & (slots_.size() - 1)];
      if (found == address) return false;
      if (found != 0) continue;
      found = address;
      ++count_;
      return true;
    }
  }
  bool insert(const void* object) { return insert(reinterpret_cast<uintptr_t>(object)); }

 private:
  void grow() {
    count_ = 0;
    const Scratch<uintptr_t> old = std::exchange(slots_, Scratch<uintptr_t>(4 * slots_.size()));
    for (const uintptr_t address : old) {
      if (address != 0) insert(address);
    }
  }

  Scratch<uintptr_t> slots_ = Scratch<uintptr_t>(1024);
  size_t count_ = 0;
};

}  // namespace stepscope::python
