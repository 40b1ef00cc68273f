// Uses all of the public header as strict C++17, with and without STEPSCOPE_DISABLE.
#include <stepscope/stepscope.hpp>

int main() {
#ifdef STEPSCOPE_DISABLE
  constexpr int kEvaluations = 0;
  stepscope::start();
#else
  constexpr int kEvaluations = 2;
#endif
  int evaluations = 0;
  const auto counted = [&] {
    ++evaluations;
    return "counted";
  };
  STEPSCOPE_STEP();
  STEPSCOPE_STEP(counted(), 7);
  STEPSCOPE_SCOPE("literal");
  STEPSCOPE_SCOPE("literal", "data");
  STEPSCOPE_SCOPE(counted());
  STEPSCOPE_SCOPE("options", {"data", {{"n", 1}, {"text", "x"}}, 2, 3});
  STEPSCOPE_DEVICE_SCOPE("device", nullptr);
  STEPSCOPE_DEVICE_SCOPE("device", nullptr, {"", {}, 0, 0, stepscope::Memory::on});
  stepscope::begin_on_device("span", nullptr).end();
  const stepscope::Step step("eval");
  const stepscope::Scope scope("named");
  stepscope::Span span = stepscope::begin("span");
  span.end();
  stepscope::name_thread("main");
  stepscope::tag("rate", 0.5);
  stepscope::mark_step();
  stepscope::set_step(3);
  stepscope::metric("loss", 1, "nats", stepscope::Reduce::sum);
  stepscope::work(8, "tokens");
  stepscope::event("event", {{"ok", true}});
  const bool off = !stepscope::enabled() && stepscope::flush();
  stepscope::stop();
  return off && evaluations == kEvaluations ? 0 : 1;
}
