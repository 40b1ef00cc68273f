#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "python/record/tasks.hpp"

namespace stepscope::python {

struct Hold {
  stepscope_token token;
  const void* context;
  // Both are owned.
  PyObject* annotation;
  PyObject* stream;
};

// The entries of a context manager, which may be entered again before it is left, also by another
// thread or task. All zero bytes is its empty state.
class Holds {
 public:
  void push(stepscope_token token, PyObject* annotation = nullptr, PyObject* stream = nullptr) {
    const void* context = token != 0 || annotation != nullptr ? current_context() : nullptr;
    Hold& hold = std::exchange(held_, true) ? add_another() : first_;
    hold.token = token;
    hold.context = context;
    hold.annotation = annotation;
    hold.stream = stream;
  }

  [[nodiscard]] bool is_held() const { return held_; }

  // If so, pop_token() will do, and spares a copy that a CPU cannot forward from its stores.
  [[nodiscard]] bool is_plain() const {
    return more_ == nullptr && first_.annotation == nullptr && first_.stream == nullptr;
  }
  stepscope_token pop_token() { return std::exchange(held_, false) ? first_.token : 0; }

  // The one that the caller would leave; null if there is none. It lasts until the next change.
  Hold* innermost() {
    if (more_ == nullptr || more_->empty()) return held_ ? &first_ : nullptr;
    const void* context = current_context();
    const auto own = std::find_if(more_->rbegin(), more_->rend(),
                                  [&](const Hold& hold) { return hold.context == context; });
    return own != more_->rend() ? &*own : first_.context == context ? &first_ : &more_->back();
  }

  Hold pop() {
    if (!held_) return {};
    if (more_ != nullptr && !more_->empty()) return pop_among_several();
    held_ = false;
    return std::exchange(first_, {});
  }

  void destroy() {
    if (!is_plain()) release_all();
  }

 private:
  [[gnu::noinline]] void release_all() {
    while (held_) {
      const Hold hold = pop();
      Py_XDECREF(hold.annotation);
      Py_XDECREF(hold.stream);
    }
    delete more_;
  }

  [[gnu::noinline]] Hold& add_another() {
    if (more_ == nullptr) more_ = new std::vector<Hold>;
    return more_->emplace_back();
  }

  [[gnu::noinline]] Hold pop_among_several() {
    Hold* own = innermost();
    const Hold hold = *own;
    if (own == &first_) first_ = *(own = more_->data());
    more_->erase(more_->begin() + (own - more_->data()));
    return hold;
  }

  Hold first_;
  std::vector<Hold>* more_;
  bool held_;
};

}  // namespace stepscope::python
