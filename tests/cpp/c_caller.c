#include <stepscope/stepscope.h>

int record_from_c(const char* run) {
  const stepscope_scope_info outer = {.name = stepscope_str("outer"), .cat = stepscope_str("data")};
  const stepscope_scope_info inner = {.name = {"inner, cut short", 5}, .flops = 8};
  const uint32_t site = stepscope_site_register(&outer);
  const int error = stepscope_start(run);
  for (int i = 0; i < 3; ++i) {
    const stepscope_token step = stepscope_step_begin(stepscope_str(NULL), STEPSCOPE_NEXT);
    if (i == 2) {
      stepscope_step_withdraw(step);
      break;
    }
    const stepscope_token scope = stepscope_site_begin(site);
    stepscope_scope_end(stepscope_scope_begin(&inner));
    stepscope_scope_end(0);
    stepscope_scope_end(scope);
    stepscope_metric(stepscope_str("energy"), i + 0.5, stepscope_str("J"), STEPSCOPE_REDUCE_LAST);
    stepscope_step_end(step);
  }
  stepscope_span_abandon(stepscope_span_begin(&inner));
  stepscope_stop();
  return error;
}
