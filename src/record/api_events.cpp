// The exported functions that record something.
#include <cmath>

#include "record/boundary.hpp"
#include "record/recorder.hpp"

namespace {

using namespace stepscope;
using namespace stepscope::record;

template <class Record>
auto begin_with(Record record) noexcept {
  return guarded([&] {
    Producer* producer = Producer::ready();
    return producer != nullptr ? record(*producer) : decltype(record(*producer))();
  });
}

template <class Record>
void end_with(stepscope_token token, Record record) noexcept {
  if (token == 0) return;
  guarded([&] {
    if (Producer* producer = Producer::ready(true)) record(*producer);
  });
}

format::Site site_of(const stepscope_scope_info& info) {
  const auto amount = [](double value) { return std::isfinite(value) && value > 0 ? value : 0; };
  return {.name = view(info.name),
          .cat = view(info.cat),
          .args = view(info.args),
          .flops = amount(info.flops),
          .bytes = amount(info.bytes)};
}

std::string_view step_name(const Producer& producer, stepscope_text name) {
  return view(name).empty() ? "step" : producer.fit(view(name));
}

Steps::Number step_number(int64_t number) {
  return number == STEPSCOPE_NEXT ? Steps::Number() : number;
}

[[gnu::always_inline]] inline bool has_room(const Cursor& cursor) {
  return cursor.recording == current_recording.load(std::memory_order_relaxed) &&
         cursor.next < cursor.limit;
}

// The compiler would otherwise ask the loader for the address again at each use.
[[gnu::always_inline]] inline Cursor& this_cursor() {
  Cursor* cursor = &this_thread.cursor;
  asm("" : "+r"(cursor));
  return *cursor;
}

[[gnu::noinline]] stepscope_token begin_site_slowly(uint32_t site) noexcept {
  if (site == 0 || site > journal::kMaxSite) return 0;
  return begin_with([&](Producer& producer) { return producer.begin_site(site); });
}

[[gnu::noinline]] void end_scope_slowly(stepscope_token scope) noexcept {
  end_with(scope, [&](Producer& producer) { producer.end_scope(scope, producer.ticks()); });
}

}  // namespace

stepscope_token stepscope_site_begin(uint32_t site) noexcept {
  Cursor& cursor = this_cursor();
  if (site - 1 >= journal::kMaxSite || !has_room(cursor)) [[unlikely]] {
    return begin_site_slowly(site);
  }
  const uint64_t token = cursor.track_bits | site;
  journal::Word* word = cursor.next++;
  word->store(journal::first_word(read_cpu_counter(), site), std::memory_order_release);
  return token;
}

void stepscope_scope_end(stepscope_token scope) noexcept {
  Cursor& cursor = this_cursor();
  const uint64_t key = scope ^ cursor.track_bits;  // more than a key if the track is another
  if (key >= journal::kEnd || !has_room(cursor)) [[unlikely]] {
    end_scope_slowly(scope);
    return;
  }
  journal::Word* word = cursor.next++;
  word->store(journal::first_word(read_cpu_counter(), journal::kEnd | static_cast<uint32_t>(key)),
              std::memory_order_release);
}

uint32_t stepscope_site_register(const stepscope_scope_info* info) noexcept {
  const format::Site site = site_of(*info);
  if (site.name.size() + site.cat.size() + site.args.size() > kMaxNameSize) return 0;
  return guarded([&] { return Recorder::get().sites.add(site); });
}

stepscope_token stepscope_scope_begin(const stepscope_scope_info* info) noexcept {
  return begin_with([&](Producer& producer) { return producer.begin_scope(site_of(*info)); });
}

stepscope_token stepscope_span_begin(const stepscope_scope_info* info) noexcept {
  return begin_with([&](Producer& producer) { return producer.begin_span(site_of(*info)); });
}

void stepscope_span_end(stepscope_token span) noexcept {
  end_with(span, [&](Producer& producer) { producer.end_span(span, false); });
}

void stepscope_span_abandon(stepscope_token span) noexcept {
  end_with(span, [&](Producer& producer) { producer.end_span(span, true); });
}

stepscope_token stepscope_step_begin(stepscope_text name, int64_t number) noexcept {
  return begin_with([&](Producer& producer) {
    return Recorder::get().steps.begin(producer, step_name(producer, name), step_number(number));
  });
}

void stepscope_step_end(stepscope_token step) noexcept {
  end_with(step, [&](Producer& producer) { Recorder::get().steps.end(producer, step, false); });
}

void stepscope_step_withdraw(stepscope_token step) noexcept {
  end_with(step, [&](Producer& producer) { Recorder::get().steps.end(producer, step, true); });
}

void stepscope_mark_step(stepscope_text name, int64_t number) noexcept {
  begin_with([&](Producer& producer) {
    Recorder::get().steps.mark(producer, step_name(producer, name), step_number(number));
  });
}

void stepscope_set_step(stepscope_text name, int64_t number) noexcept {
  guarded([&] { Recorder::get().steps.set_number(Producer::ready(true), view(name), number); });
}

void stepscope_metric(stepscope_text name, double value, stepscope_text unit, int reduce) noexcept {
  const auto kind = reduce == STEPSCOPE_REDUCE_SUM ? format::SeriesKind::summed_metric
                                                   : format::SeriesKind::metric;
  begin_with([&](Producer& producer) {
    producer.add_value({.name = view(name), .unit = view(unit), .kind = kind}, value);
  });
}

void stepscope_work(double amount, stepscope_text unit) noexcept {
  begin_with([&](Producer& producer) {
    producer.add_value({.name = view(unit), .unit = view(unit), .kind = format::SeriesKind::work},
                       amount);
  });
}

void stepscope_event(stepscope_text name, stepscope_text args) noexcept {
  begin_with([&](Producer& producer) { producer.add_event(view(name), view(args)); });
}

void stepscope_tag(stepscope_text key, stepscope_text json) noexcept {
  begin_with([&](Producer& producer) {
    producer.add_property(std::string("tag.").append(view(key)), view(json));
  });
}

void stepscope_name_thread(stepscope_text name) noexcept {
  guarded([&] { Producer::get().set_name(view(name)); });
}

uint64_t stepscope_host_new_track() noexcept { return new_track(); }

void stepscope_host_follow_tasks(stepscope_task_finder finder) noexcept {
  guarded([&] { Producer::get().follow_tasks(finder); });
}
