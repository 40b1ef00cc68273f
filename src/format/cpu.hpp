#pragma once

namespace stepscope::format {

#ifdef __x86_64__
template <class Loop>
[[gnu::target("bmi,bmi2,lzcnt"), gnu::flatten]] auto run_with_bmi(Loop& loop) {
  return loop();
}
#endif

// Runs a bit-coding loop, compiled for the CPU's bit instructions where it has them.
template <class Loop>
auto run_tuned(Loop loop) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) return run_with_bmi(loop);
#endif
  return loop();
}

}  // namespace stepscope::format
