// Stands for a user's C++ extension; the tests load it with ctypes.
#include <stepscope/stepscope.hpp>

extern "C" void kernel(void (*callback)()) {
  STEPSCOPE_SCOPE("kernel");
  callback();
}

extern "C" void start(const char* path) { stepscope::start(path); }
