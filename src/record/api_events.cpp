// The exported functions that record something.
#include "record/boundary.hpp"
#include "record/fast_path.hpp"
#include "record/recorder.hpp"
#include "record/turns.hpp"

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

// `record` gets the token behind a handle, and the time of the end.
template <class Record>
void end_with(stepscope_token token, Record record, bool abandoned = false) noexcept {
  if (token == 0) return;
  guarded([&] {
    Measurements::Finished end{.token = token};
    if (Measurements::is_handle(token)) end = Recorder::get().measurements.finish(token, abandoned);
    if (Producer* producer = end.token != 0 ? Producer::ready(true) : nullptr) {
      record(*producer, end.token, end.ticks != Ring::kNow ? end.ticks : producer->ticks());
    }
  });
}

void end_span(stepscope_token span, bool abandoned) noexcept {
  end_with(
      span,
      [&](Producer& producer, uint64_t token, uint64_t ticks) {
        producer.end_span(token, abandoned, ticks);
      },
      abandoned);
}

void end_step(stepscope_token step, bool withdrawn, Steps::Time dated_back = {}) noexcept {
  end_with(step, [&](Producer& producer, uint64_t token, uint64_t /*ticks*/) {
    const std::string name = Recorder::get().steps.end(producer, token, withdrawn, dated_back);
    if (Turns* turns = Turns::get(); turns != nullptr && !withdrawn && !name.empty())
      turns->after_step(name);
  });
}

std::string_view step_name(stepscope_text name) { return view(name).empty() ? "step" : view(name); }

Steps::Number step_number(int64_t number) {
  return number == STEPSCOPE_NEXT ? Steps::Number() : number;
}

Steps::Number open_step_number(stepscope_text name) {
  const Producer* producer = Producer::ready(true);
  return producer != nullptr ? Recorder::get().steps.open_number(*producer, step_name(name))
                             : std::nullopt;
}

template <class Begin>
stepscope_token begin_step(stepscope_text name, int64_t number, Begin begin) noexcept {
  const stepscope_token token = begin_with([&](Producer& producer) {
    return begin(producer, producer.fit(step_name(name)), step_number(number));
  });
  if (!annotating()) return token;
  return guarded([&] {
    return Recorder::get().measurements.annotate_step(
        token, step_name(name), token != 0 ? open_step_number(name) : step_number(number));
  });
}

Steps::Time unless_now(int64_t time) { return time != 0 ? time : Steps::Time(); }

}  // namespace

stepscope_token stepscope::record::begin_site_slowly(uint32_t site) noexcept {
  if (site == 0 || site > journal::kMaxSite) return 0;
  if (annotating()) {
    return guarded([&] {
      const std::string row = Recorder::get().sites.row(site);
      format::ByteReader in(row);
      return row.empty() ? 0 : Recorder::get().measurements.begin(journal::read_site(in), 0, {});
    });
  }
  if (leaving_out_scopes()) return 0;
  return begin_with([&](Producer& producer) { return producer.begin_site(site); });
}

void stepscope::record::end_scope_slowly(stepscope_token scope) noexcept {
  end_with(scope, [](Producer& producer, uint64_t token, uint64_t ticks) {
    producer.end_scope(token, ticks);
  });
}

uint32_t stepscope_site_register(const stepscope_scope_info* info) noexcept {
  const format::Site site = site_of(*info);
  if (site.name.size() + site.cat.size() + site.args.size() > kMaxNameSize) return 0;
  return guarded([&] { return Recorder::get().sites.add(site); });
}

stepscope_token stepscope_scope_begin(const stepscope_scope_info* info) noexcept {
  if (annotating()) return stepscope_measured_scope_begin(info, 0, nullptr);
  return begin_with([&](Producer& producer) { return producer.begin_scope(site_of(*info)); });
}

stepscope_token stepscope_span_begin(const stepscope_scope_info* info) noexcept {
  if (annotating()) return stepscope_measured_span_begin(info, 0, nullptr);
  return begin_with([&](Producer& producer) { return producer.begin_span(site_of(*info)); });
}

void stepscope_span_end(stepscope_token span) noexcept { end_span(span, false); }

void stepscope_span_abandon(stepscope_token span) noexcept { end_span(span, true); }

stepscope_token stepscope_step_begin(stepscope_text name, int64_t number) noexcept {
  return begin_step(name, number, [](Producer& producer, auto fitted, auto known) {
    return Recorder::get().steps.begin(producer, fitted, known);
  });
}

stepscope_token stepscope_host_inferred_step_begin(stepscope_text name, int64_t number,
                                                   int64_t time) noexcept {
  return begin_step(name, number, [&](Producer& producer, auto fitted, auto known) {
    return Recorder::get().steps.begin_inferred(producer, fitted, known, unless_now(time));
  });
}

void stepscope_host_step_end_at(stepscope_token step, int64_t time) noexcept {
  end_step(step, false, unless_now(time));
}

const bool* stepscope_host_program_marks() noexcept {
  return reinterpret_cast<const bool*>(&Steps::program_marks);
}

uint64_t stepscope_host_track() noexcept {
  return this_thread.producer != nullptr ? this_thread.producer->track() : 0;
}

void stepscope_host_stack(stepscope_text stack) noexcept {
  guarded([&] {
    format::ByteReader in(view(stack));
    if (Producer* producer = Producer::ready(true)) producer->add_stack(journal::read_stack(in));
  });
}

void stepscope_step_end(stepscope_token step) noexcept { end_step(step, false); }

void stepscope_step_withdraw(stepscope_token step) noexcept { end_step(step, true); }

void stepscope_mark_step(stepscope_text name, int64_t number) noexcept {
  begin_with([&](Producer& producer) {
    Recorder::get().steps.mark(producer, producer.fit(step_name(name)), step_number(number));
  });
  if (annotating()) guarded([&] { annotate_mark(step_name(name), open_step_number(name)); });
  if (Turns* turns = Turns::get()) guarded([&] { turns->after_step(step_name(name)); });
}

int64_t stepscope_host_open_step(stepscope_text name) noexcept {
  return guarded([&] { return open_step_number(name); }).value_or(STEPSCOPE_NEXT);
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
  stepscope_host_tally(unit, amount);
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
