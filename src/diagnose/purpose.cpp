#include "diagnose/purpose.hpp"

#include <cctype>
#include <ranges>

#include "read/frames.hpp"

namespace stepscope::diagnose {
namespace {

using Vocabulary = std::initializer_list<std::string_view>;

// "getBatch" and "_get_batch" are both "get" and "batch".
std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words(1);
  unsigned char before = 0;
  for (const char byte : name) {
    const auto letter = static_cast<unsigned char>(byte);
    const bool begins =
        std::isalpha(letter) == 0 || (std::isupper(letter) != 0 && std::islower(before) != 0);
    if (begins && !words.back().empty()) words.emplace_back();
    if (std::isalpha(letter) != 0) words.back() += static_cast<char>(std::tolower(letter));
    before = letter;
  }
  return words;
}

Purpose purpose_of_library(std::string_view path) {
  const auto is_in = [&](Vocabulary folders) {
    return std::ranges::any_of(folders,
                               [&](std::string_view own) { return path.starts_with(own); });
  };
  if (is_in({"logging/", "wandb/", "tensorboard", "torch/utils/tensorboard/", "mlflow/",
             "comet_ml/", "neptune", "clearml/", "aim/", "matplotlib/", "rich/", "torchmetrics/",
             "sklearn/metrics/", "torch/_tensor_str"}))
    return Purpose::logging;
  if (is_in({"PIL/", "h5py/", "datasets/", "webdataset/", "tokenizers/",
             "transformers/tokenization", "torchvision/transforms/", "torchvision/io/",
             "albumentations/", "librosa/", "soundfile"}))
    return Purpose::loading;
  if (is_in({"gym/", "gymnasium/", "pettingzoo/", "dm_control/", "torch/distributions/",
             "stable_baselines3/", "transformers/generation/"}))
    return Purpose::acting;
  return is_in({"torch/nn/", "torch/optim/", "torch/amp/", "torch/autograd/", "torch/_tensor.py",
                "torch/_dynamo/", "torch/_compile", "torch/_functorch/", "torch/distributed/",
                "jax/"})
             ? Purpose::model
             : Purpose::unknown;
}

Sign sign_of_function(std::string_view name) {
  const std::vector<std::string> words = words_in(name);
  const auto has = [&](Vocabulary some) {
    return std::ranges::find_first_of(words, some) != words.end();
  };
  if (has({"rollout", "rollouts", "env", "envs", "episode", "action", "act", "play", "generate"}) ||
      name == "step" || name == "reset")
    return {Purpose::acting, !has({"batch", "data"})};
  if (has({"augment", "augmentation", "preprocess", "collate", "tokenize", "tokenise"}) ||
      (has({"get", "next", "sample", "make", "prepare", "load", "fetch", "read"}) &&
       has({"batch", "batches", "minibatch", "data", "image", "images", "shard"})))
    return {Purpose::loading, true};
  if (has({"logging", "logger", "plot", "visualize", "visualise"}) ||
      (has({"log", "write", "print", "report"}) &&
       has({"metrics", "stats", "histogram", "histograms", "images", "scalars", "progress",
            "summary"})))
    return {Purpose::logging, true};
  if (has({"eval", "evaluate", "evaluation", "validate", "validation"}))
    return {Purpose::evaluating};
  if (has({"log", "print", "report", "metric", "metrics", "accuracy", "histogram", "stats",
           "summary"}))
    return {Purpose::logging};
  return {has({"load", "loader", "fetch", "read", "sample", "batches"}) ? Purpose::loading
                                                                        : Purpose::unknown};
}

}  // namespace

Sign sign_of(std::span<const format::Frame> frames) {
  Sign found;
  for (const format::Frame& frame : frames | std::views::reverse) {
    Sign own = {purpose_of_library(read::spell_frame({frame.file}, "")), true};
    if (frame.function == "__format__" || frame.function == "__repr__")
      own = {Purpose::logging, true};
    if (frame.owner == format::Frame::Owner::user) own = sign_of_function(frame.function);
    if (own.purpose == Purpose::model) own.is_plain = false;
    if (own.purpose != Purpose::unknown && own.is_plain) return own;
    if (found.purpose == Purpose::unknown) found = {own.purpose};
  }
  return found;
}

}  // namespace stepscope::diagnose
