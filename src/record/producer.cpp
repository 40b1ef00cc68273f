#include "record/producer.hpp"

#include <pthread.h>

#include "os/thread.hpp"
#include "record/recorder.hpp"
#include "secrets/mask.hpp"

namespace stepscope::record {

constinit thread_local ThreadState this_thread;
constinit std::atomic<uint32_t> site_limit = journal::kMaxSite;

namespace {

using journal::Entry;
using journal::kKeyMask;
using journal::make_token;
using Family = Ring::Family;
using Role = Ring::Role;

static_assert(2 * kMaxNameSize + kMaxArgsSize + 96 < journal::kMaxSite * sizeof(uint64_t));

std::string default_thread_name() {
  if (os::is_main_thread()) return "MainThread";
  static std::atomic<uint64_t> unnamed = 0;
  const std::string own = os::thread_name();
  return own.empty() ? "thread-" + std::to_string(++unnamed) : own;
}

// A key's destructor runs after those of C++ thread_locals, which may still record.
pthread_key_t exit_key() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void* producer) {
      Recorder::get().steps.forget_marks(static_cast<Producer*>(producer)->thread());
      delete static_cast<Producer*>(producer);
      this_thread = {};
    });
    return created;
  }();
  return key;
}

}  // namespace

uint64_t new_track() {
  static std::atomic<uint64_t> tracks = 0;
  return ++tracks;
}

Producer& Producer::get() {
  ThreadState& state = this_thread;
  if (state.producer == nullptr) {
    state.producer = new Producer(state.cursor);
    pthread_setspecific(exit_key(), state.producer);
  }
  return *state.producer;
}

Producer* Producer::ready(bool for_end) {
  const uint32_t recording = current_recording.load(std::memory_order_relaxed);
  if (recording == 0) return nullptr;
  Producer& producer = get();
  if (producer.cursor_.recording != recording && !producer.join(for_end)) return nullptr;
  TrackRef task;
  if (producer.find_task_ != nullptr) task.id = producer.find_task_(&task.inherits);
  producer.track_ = task.id != 0 ? task : TrackRef{.id = producer.thread_};
  return &producer;
}

void Producer::abandon_in_child() {
  if (Producer* producer = this_thread.producer) {
    [[maybe_unused]] const Ring* leaked = producer->ring_.release();
    producer->cursor_ = {};
  }
}

bool Producer::join(bool for_end) {
  auto [rings, recording] = Recorder::get().join(!for_end);
  if (!rings) return false;
  attach(std::move(rings));
  cursor_.recording = recording;
  return true;
}

void Producer::attach(std::shared_ptr<Rings> rings) {
  ring_.reset();
  ring_ = std::make_unique<Ring>(std::move(rings), thread_, cursor_);
  cursor_.track_bits = make_token(thread_, 0);
  track_ = {.id = thread_};
  lost_step_ = false;
  if (name_.empty()) name_ = default_thread_name();
  send_name();
}

void Producer::set_name(std::string_view name) {
  if (name == name_) return;
  name_ = name.substr(0, kMaxNameSize);
  if (ring_) send_name();
}

void Producer::send_name() {
  start_entry(Entry::thread_name).bytes(name_);
  submit({.role = Role::essential});
}

void Producer::follow_tasks(stepscope_task_finder finder) {
  find_task_ = finder;
  cursor_.limit = nullptr;
}

bool Producer::in_task() const {
  uint64_t inherits = 0;
  return find_task_ != nullptr && find_task_(&inherits) != 0;
}

std::string_view Producer::fit(std::string_view name) const {
  if (name.size() <= kMaxNameSize) return name;
  ++shared().journal.header().shortened;
  size_t size = kMaxNameSize;
  while (size > kMaxNameSize - 3 && (name[size] & 0xc0) == 0x80) --size;  // whole characters
  return name.substr(0, size);
}

std::string_view Producer::fit_args(std::string_view args) const {
  if (args.size() <= kMaxArgsSize) return args;
  ++shared().journal.header().shortened;
  return R"({"stepscope":"args over 64 KiB were left out"})";
}

format::ByteWriter& Producer::start_entry(Entry type) {
  entry_.clear();
  entry_.fixed(type);
  return entry_;
}

bool Producer::submit(Ring::Item item) {
  item.track = track_;
  const bool kept = ring_->submit(item, item.code == journal::kLong ? entry_.view() : "");
  cursor_.limit = find_task_ == nullptr && !annotating() ? ring_->fast_limit() : nullptr;
  return kept;
}

uint64_t Producer::begin_site(uint32_t site) {
  if (leaving_out_scopes()) return 0;
  const uint64_t token = make_token(track_.id, site);
  return submit({.role = Role::begin, .family = Family::scope, .token = token, .code = site})
             ? token
             : 0;
}

uint64_t Producer::begin_interval(Entry type, Family family, uint64_t key, const format::Site& site,
                                  const format::Ticket& ticket) {
  if (leaving_out_scopes()) return 0;
  const uint64_t token = make_token(track_.id, key);
  start_entry(type).uint(token);
  entry_.uint(ticket.number);
  entry_.uint(ticket.flags);
  journal::write_site(entry_, {.name = fit(site.name),
                               .cat = fit(site.cat),
                               .args = fit_args(site.args),
                               .flops = site.flops,
                               .bytes = site.bytes});
  // A span's end may come from another thread, and so overtake a begin that waits.
  const Role role = family == Family::span ? Role::droppable : Role::begin;
  return submit({.role = role, .family = family, .token = token}) ? token : 0;
}

uint64_t Producer::begin_scope(const format::Site& site, const format::Ticket& ticket) {
  const uint64_t key = journal::kLong | (++scopes_ & journal::kMaxSite);
  return begin_interval(Entry::scope_begin, Family::scope, key, site, ticket);
}

void Producer::mark_synced(uint64_t token, bool is_span) {
  start_entry(Entry::synced).uint(token);
  entry_.uint(is_span ? 1 : 0);
  submit({.role = Role::droppable});
}

void Producer::end_scope(uint64_t token, uint64_t ticks) {
  Ring::Item item{.role = Role::end, .family = Family::scope, .token = token, .ticks = ticks};
  if (journal::track_of(token) == track_.id) {
    item.code = journal::kEnd | static_cast<uint16_t>(token);
  } else {
    start_entry(Entry::scope_end).uint(token);
  }
  submit(item);
}

uint64_t Producer::begin_span(const format::Site& site, const format::Ticket& ticket) {
  return begin_interval(Entry::span_begin, Family::span, ++spans_ & kKeyMask, site, ticket);
}

void Producer::end_span(uint64_t token, bool abandoned, uint64_t ticks) {
  start_entry(Entry::span_end).uint(token);
  entry_.uint(abandoned ? 1 : 0);
  submit({.role = Role::end, .family = Family::span, .token = token, .ticks = ticks});
}

uint64_t Producer::begin_step(std::string_view name, int64_t number, unsigned flags, uint64_t ticks,
                              std::optional<int64_t> dated_back) {
  const uint64_t token = make_token(track_.id, ++steps_ & kKeyMask);
  shared().steps_begun.fetch_add(1, std::memory_order_relaxed);
  if (dated_back) flags |= journal::StepFlags::kDatedBack;
  start_entry(Entry::step_begin).uint(token);
  entry_.uint(flags | (lost_step_ ? journal::StepFlags::kFollowsLoss : 0));
  entry_.sint(number);
  entry_.bytes(name);
  if (dated_back) entry_.sint(*dated_back + shared().clock.offset());
  lost_step_ =
      !submit({.role = Role::begin, .family = Family::step, .token = token, .ticks = ticks});
  return lost_step_ ? 0 : token;
}

void Producer::renumber_step(uint64_t token, int64_t number) {
  start_entry(Entry::step_number).uint(token);
  entry_.sint(number);
  submit({.role = Role::droppable});  // its end repeats the number
}

void Producer::end_step(uint64_t token, int64_t number, bool withdrawn, uint64_t ticks,
                        std::span<const journal::NamedValue> counters,
                        std::optional<int64_t> dated_back) {
  using journal::StepEnd;
  const auto how = withdrawn ? StepEnd::withdrawn : dated_back ? StepEnd::dated_back : StepEnd::now;
  start_entry(Entry::step_end).uint(token);
  entry_.uint(static_cast<uint64_t>(how));
  entry_.sint(number);
  if (how == StepEnd::dated_back) entry_.sint(*dated_back + shared().clock.offset());
  entry_.uint(counters.size());
  for (const auto& [series, value] : counters) journal::write_value(entry_, series, value);
  lost_step_ = !submit({.role = Role::end, .family = Family::step, .token = token, .ticks = ticks});
}

// After a lost step, it would be taken for a value of an earlier one.
bool Producer::admits_value() {
  if (lost_step_) ++shared().journal.header().dropped;
  return !lost_step_;
}

void Producer::add_value(format::Series series, double value) {
  // Our own levels are read only now and then anyway, so one fewer is no loss to report.
  if (lost_step_ && series.kind == format::SeriesKind::level) return;
  if (!admits_value()) return;
  series.name = fit(series.name);
  series.unit = fit(series.unit);
  journal::write_value(start_entry(Entry::value), series, value);
  submit({.role = Role::droppable});
}

uint64_t Producer::begin_late_value(format::Series series) {
  if (!admits_value()) return 0;
  const uint64_t token = make_token(track_.id, ++late_values_ & kKeyMask);
  start_entry(Entry::late_value).uint(token);
  journal::write_series(entry_, {fit(series.name), fit(series.unit), series.kind});
  return submit({.role = Role::droppable}) ? token : 0;
}

void Producer::end_late_value(uint64_t token, std::optional<double> value) {
  start_entry(Entry::late_value_end).uint(token);
  entry_.uint(value ? 1 : 0);
  entry_.fixed(value.value_or(0));
  submit({.role = Role::essential});
}

void Producer::add_device_interval(const format::DeviceInterval& interval, int64_t begun) {
  start_entry(Entry::device_interval).sint(begun);
  journal::write_interval(entry_, interval);
  submit({.role = Role::droppable});
}

void Producer::add_lag(format::Lag lag) {
  lag.time += shared().clock.offset();
  lag.ns = std::max<int64_t>(lag.ns, 0);
  format::write_lag(start_entry(Entry::lag), lag, 0);
  submit({.role = Role::droppable});
}

void Producer::add_memory(const format::MemoryUse& use, int64_t begun, uint64_t ticks) {
  start_entry(Entry::memory).sint(begun);
  journal::write_memory(entry_, use);
  submit({.role = Role::droppable, .ticks = ticks});
}

void Producer::add_event(std::string_view name, std::string_view args) {
  start_entry(Entry::event).bytes(fit(name));
  entry_.bytes(fit_args(args));
  submit({.role = Role::droppable});
}

void Producer::add_stack(format::Stack stack) {
  stack.time += shared().clock.offset();
  stack.thread = fit(stack.thread);
  for (;; stack.frames.pop_back()) {
    journal::write_stack(start_entry(Entry::stack), stack);
    if (entry_.size() <= kMaxArgsSize) break;
  }
  submit({.role = Role::droppable});
}

void Producer::add_property(std::string_view key, std::string_view value) {
  start_entry(Entry::property).bytes(fit(key));
  entry_.bytes(fit_args(secrets::Mask().property(key, value)));
  submit({.role = Role::essential});
}

}  // namespace stepscope::record
