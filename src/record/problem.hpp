// How the recorder tells of trouble.
#pragma once

#include <stdexcept>
#include <string>

namespace stepscope::record {

class StartError : public std::runtime_error {
 public:
  StartError(int code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

// One line on standard error.
void warn(const std::string& message);

}  // namespace stepscope::record
