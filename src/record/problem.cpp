#include "record/problem.hpp"

#include <unistd.h>

#include <algorithm>

#include "os/descriptor.hpp"

namespace stepscope::record {

void warn(const std::string& message) {
  std::string line = "stepscope: " + message;
  std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' '; }, '?');
  line += '\n';
  std::string_view rest = line;
  os::write_all(STDERR_FILENO, rest);
}

}  // namespace stepscope::record
