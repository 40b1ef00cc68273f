#include "device_loop.hpp"

#include <utility>

namespace stepscope::test {
namespace {

format::Properties with_device(format::Properties properties, DeviceLoop::Kind kind) {
  properties["async_device"] = kind == DeviceLoop::Kind::jax ? "jax" : "cuda";
  if (kind == DeviceLoop::Kind::jax) properties["jax_platform"] = "gpu";
  return properties;
}

}  // namespace

DeviceLoop::DeviceLoop(Kind kind, int64_t steps, const std::function<void(DeviceLoop&)>& body,
                       format::Properties properties)
    : kind_(kind), script_(with_device(std::move(properties), kind)) {
  for (; number < steps; ++number) {
    const int64_t start = now_;
    if (number == 1) warm_ = std::max(now_, done_);
    body(*this);
    work(0.02);
    if (kind == Kind::cuda) script_.lag(now_, std::max(now_, done_));
    script_.step("train", number, start, now_);
    if (number % 50 == 49) script_.end_chunk(now_);
  }
  end_ = std::max(now_, done_);
  capture = script_.finish(end_);
}

int64_t DeviceLoop::noisy(double length) {
  random_ = random_ * 6364136223846793005 + 1442695040888963407;
  return ms(length * (0.99 + 0.02 * static_cast<double>(random_ >> 40) / (1 << 24)));
}

void DeviceLoop::work(double host, const char* scope, const char* cat) {
  const int64_t start = std::exchange(now_, now_ + noisy(host));
  if (scope != nullptr) script_.scope(scope, start, now_, cat);
}

void DeviceLoop::phase(const char* name, double host, double device, int kernels) {
  const bool is_jax = kind_ == Kind::jax;
  const int64_t start = now_;
  const int64_t reached = std::max(now_, done_);
  const int count = is_jax ? 1 : kernels;
  const int64_t each = noisy(device) / count;
  const int64_t launch = noisy(host) / count;
  for (int kernel = 0; kernel < count; ++kernel) {
    if (queue_.size() == (is_jax ? 32 : 1024)) {
      now_ = std::max(now_, queue_.front());
      queue_.pop_front();
    }
    now_ += launch;
    queue_.push_back(done_ = std::max(done_, now_) + each);
  }
  if (name == nullptr) return;
  script_.scope(name, start, now_);
  if (!is_jax) return script_.on_device(start, reached, done_);
  if (results_are_gone && number % 8 != 7) return unseen_.push_back(now_);
  for (const int64_t time : std::exchange(unseen_, {}))
    script_.lag(time, done_, format::Lag::kLaunched | format::Lag::kAtMost);
  script_.lag(now_, done_, format::Lag::kLaunched);
}

void DeviceLoop::level(const char* name, double value) {
  script_.value({.name = name, .kind = format::SeriesKind::level}, value, std::max(now_, done_));
}

}  // namespace stepscope::test
