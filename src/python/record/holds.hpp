#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "python/record/tasks.hpp"

namespace stepscope::python {

// The tokens of a context manager, which may be entered again before it is left, also by another
// thread or task. All zero bytes is its empty state.
class Holds {
 public:
  void push(stepscope_token token) {
    const Hold hold{token, token != 0 ? current_context() : nullptr};
    if (!held_) [[likely]] {
      first_ = hold;
      held_ = true;
    } else {
      if (more_ == nullptr) more_ = new std::vector<Hold>;
      more_->push_back(hold);
    }
  }

  stepscope_token pop() {
    if (more_ != nullptr && !more_->empty()) [[unlikely]] {
      return pop_among_several();
    }
    return std::exchange(held_, false) ? first_.token : 0;
  }

  void destroy() { delete more_; }

 private:
  struct Hold {
    stepscope_token token;
    const void* context;
  };

  [[gnu::noinline]] stepscope_token pop_among_several() {
    const void* context = current_context();
    more_->insert(more_->begin(), first_);
    auto own = std::find_if(more_->rbegin(), more_->rend(),
                            [&](const Hold& hold) { return hold.context == context; });
    if (own == more_->rend()) own = more_->rbegin();
    const stepscope_token token = own->token;
    more_->erase(std::next(own).base());
    first_ = more_->front();
    more_->erase(more_->begin());
    return token;
  }

  Hold first_;
  std::vector<Hold>* more_;
  bool held_;
};

}  // namespace stepscope::python
