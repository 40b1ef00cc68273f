#include "wording/wording.hpp"

#include "wording/phrases.hpp"

namespace stepscope::wording {
namespace {

Words words_of(const Finding& finding) {
  if (Words words = of_steady_cause(finding); !words.summary.empty()) return words;
  switch (finding.kind) {
    case Kind::input_wait:
      return of_input_wait(finding);
    case Kind::gc:
    case Kind::compile:
    case Kind::checkpoint:
      return of_pause(finding);
    case Kind::stall:
      return of_stall(finding);
    case Kind::slowdown:
      return of_slowdown(finding);
    case Kind::memory_growth:
      return of_memory_growth(finding);
    case Kind::contention:
    case Kind::throttling:
      return of_machine(finding);
    case Kind::device_wait:
    case Kind::launch_bound:
    case Kind::transfer:
    case Kind::communication:
    case Kind::overhead:
      return of_device(finding);
    case Kind::start_up:
      break;
    case Kind::straggler:
      return of_straggler(finding);
    case Kind::hang:
      return of_hang(finding);
    case Kind::mismatch:
      return of_mismatch(finding);
    case Kind::nonfinite_metric:
      return of_nonfinite_metric(finding);
  }
  return {};
}

// A trainer makes the loader and the loop, so its user changes a setting and no line.
std::string setting_of_trainer(const Finding& finding) {
  struct Setting {
    std::string_view trainer, cause, name;
  };
  constexpr std::array<Setting, 8> kSettings{{
      {"transformers", "no_workers", "dataloader_num_workers"},
      {"transformers", "few_workers", "dataloader_num_workers"},
      {"transformers", "too_many_workers", "dataloader_num_workers"},
      {"transformers", "workers_restarted", "dataloader_persistent_workers"},
      {"transformers", "frequent_checkpoints", "save_strategy, with save_steps"},
      {"transformers", "frequent_evaluation", "eval_strategy, with eval_steps"},
      {"lightning", "frequent_checkpoints",
       "its ModelCheckpoint's every_n_epochs or every_n_train_steps"},
      {"lightning", "frequent_evaluation",
       "check_val_every_n_epoch, or val_check_interval within an epoch"},
  }};
  for (const auto& [trainer, cause, name] : kSettings) {
    if (trainer == finding.text("trainer") && cause == finding.text("cause"))
      return " The Trainer's setting is " + std::string(name) + ".";
  }
  return "";
}

// Only a time in the loop that the program can change is something for `ab` to measure.
const char* how_to_check(const Finding& finding) {
  constexpr std::array kOthers{Kind::hang, Kind::mismatch, Kind::start_up, Kind::contention,
                               Kind::throttling};
  return finding.cost > 0 && std::ranges::count(kOthers, finding.kind) == 0
             ? " Check the gain with `stepscope ab 'OLD COMMAND' 'NEW COMMAND'`."
             : " Check it with another `stepscope run`.";
}

}  // namespace

void word(diagnose::Findings& findings) {
  for (Finding& finding : findings) {
    Words words = words_of(finding);
    if (finding.has("under_straggler_ns"))
      words.summary += " What held the other ranks up is counted under `straggler`.";
    if (!finding.has("cause")) finding.note("cause", words.cause);
    finding.summary = std::move(words.summary);
    finding.advice = words.advice + setting_of_trainer(finding) + how_to_check(finding);
  }
}

}  // namespace stepscope::wording
