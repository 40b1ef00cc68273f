// Libraries that the machine may or may not have.
#pragma once

#include <dlfcn.h>

#include <shared_mutex>
#include <string>

namespace stepscope::probe {

// Shared while in the loader or a driver, whose locks a forked child would inherit taken.
std::shared_timed_mutex& driver_lock();
void lock_drivers_for_fork();
void unlock_drivers_after_fork(bool in_child);

// It is never unloaded, as drivers keep threads and exit handlers.
class Library {
 public:
  explicit Library(const char* name, int flags = 0) : handle_(dlopen(name, RTLD_LAZY | flags)) {
    const char* error = handle_ == nullptr ? dlerror() : nullptr;
    if (error != nullptr) problem_ = error;
  }

  explicit operator bool() const { return handle_ != nullptr; }
  [[nodiscard]] const std::string& problem() const { return problem_; }

  // Null if it lacks both names.
  template <class Function>
  Function* find(const char* name, const char* older_name = nullptr) const {
    void* address = handle_ == nullptr ? nullptr : dlsym(handle_, name);
    if (address == nullptr && older_name != nullptr) return find<Function>(older_name);
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
  std::string problem_;
};

}  // namespace stepscope::probe
