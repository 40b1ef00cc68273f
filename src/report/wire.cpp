#include "report/wire.hpp"

#include <unordered_map>

namespace stepscope::report {
namespace {

template <class T, template <class...> class Template>
constexpr bool kIs = false;
template <template <class...> class Template, class... Arguments>
constexpr bool kIs<Template<Arguments...>, Template> = true;

template <class T, class... Types>
concept OneOf = (std::same_as<T, Types> || ...);

// Those that hold no text, pointer or container go as they are.
template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T> ||
                OneOf<T, format::Range, analyze::ValueStats, ranks::Pace::Cell, ranks::Pace::Rank,
                      predict::Critical>;

// A structured binding names every member, so a new one cannot be forgotten here.
#define STEPSCOPE_MEMBERS(Type, ...) \
  auto members(Type& whole) {        \
    auto& [__VA_ARGS__] = whole;     \
    return std::tie(__VA_ARGS__);    \
  }
STEPSCOPE_MEMBERS(Digest, totals, diagnosis, paces, warnings, budget)
STEPSCOPE_MEMBERS(budget::Budget, attempt, wall, loop, rows, worker_lines, lines)
STEPSCOPE_MEMBERS(budget::Row, name, ns, parts)
STEPSCOPE_MEMBERS(budget::Part, name, ns)
STEPSCOPE_MEMBERS(budget::Line, where, ns, calls)
STEPSCOPE_MEMBERS(analyze::Totals, tree, values, steps, out_of_memory)
STEPSCOPE_MEMBERS(analyze::Values, metrics, counters, work, left_some_out)
STEPSCOPE_MEMBERS(analyze::OutOfMemory, process, time, step, args)
STEPSCOPE_MEMBERS(analyze::StepStats, durations, many, total, profiled, profiled_total, with_scopes,
                  with_scopes_total, gaps, busy, last_end, numbers, ranks, slowest, trend,
                  trend_source, wall)
STEPSCOPE_MEMBERS(analyze::WallStats, times, total, critical, beside_device, least_busy, most_busy,
                  by_kernels, parts, work, steps_with_flops, ns_with_flops)
STEPSCOPE_MEMBERS(analyze::SlowStep, process, number, start, duration, wall, cause, cause_ns)
STEPSCOPE_MEMBERS(analyze::Tree::Root, step_name, thread, sequential, hidden)
STEPSCOPE_MEMBERS(analyze::Tree::Node, total, nested, flops, bytes, durations, measures, index,
                  parent, name, cat, ranks, makes_steps, beside_async_device)
STEPSCOPE_MEMBERS(analyze::MeasureStats, device_calls, device_ns, synced_calls, host_memory,
                  device_memory)
STEPSCOPE_MEMBERS(analyze::MemoryStats, calls, delta, peak, exact, source)
STEPSCOPE_MEMBERS(diagnose::Diagnosis, findings, warm_ups, paused_steps, steps, own_cost_ns,
                  own_share)
STEPSCOPE_MEMBERS(steptable::WarmUp, step_name, steps, extra_ns, compile_ns, total_extra_ns)
STEPSCOPE_MEMBERS(diagnose::Finding, kind, step_name, steps, cost, low, high, share, attempt, rank,
                  ranks, host, scope, where, explained, may_be_waiting, summary, advice, evidence,
                  stacks)
STEPSCOPE_MEMBERS(diagnose::ThreadStack, thread, frames)
STEPSCOPE_MEMBERS(format::Series, name, unit, kind)
STEPSCOPE_MEMBERS(ranks::Pace, cells, ranks, is_of_trace, thinned_steps, thinned_ns, first_step,
                  last_step)
STEPSCOPE_MEMBERS(ranks::PaceKey, attempt, step_name, job)
STEPSCOPE_MEMBERS(read::StepKey, name, number)
#undef STEPSCOPE_MEMBERS

template <class T>
  requires requires(T whole) { whole.members(); }
auto members(T& whole) {
  return whole.members();
}

template <class A, class B>
auto members(std::pair<A, B>& pair) {
  return std::tie(pair.first, pair.second);
}

class Writer {
 public:
  template <class T>
  void put(T& value) {
    if constexpr (Plain<std::remove_const_t<T>>) {
      out.fixed(value);
    } else if constexpr (OneOf<T, std::string, std::string_view>) {
      out.bytes(value);
    } else if constexpr (std::same_as<T, const read::Process*>) {
      out.sint(value->index);
    } else if constexpr (std::same_as<T, format::RowSet>) {
      out.uint(value.size());
      for (uint32_t index = 0; index < value.size(); ++index) out.bytes(value[index]);
    } else if constexpr (kIs<T, std::optional> || kIs<T, std::unique_ptr>) {
      out.uint(value ? 1 : 0);
      if (value) put(*value);
    } else if constexpr (std::same_as<T, diagnose::Finding::Fact>) {
      out.uint(value.index());
      std::visit([&](auto& inner) { put(inner); }, value);
    } else if constexpr (std::ranges::range<T>) {
      out.uint(value.size());
      for (auto& item : value) {
        if constexpr (requires { typename T::mapped_type; }) {
          typename T::key_type key = item.first;
          put(key);
          put(item.second);
        } else {
          put(item);
        }
      }
    } else {
      std::apply([&](auto&... each) { (put(each), ...); }, members(value));
    }
  }

  format::ByteWriter out;
};

class Reader {
 public:
  Reader(std::string_view bytes, const read::Run& run, Texts& texts) : in_(bytes), texts_(texts) {
    for (const read::Process* process : run.processes()) processes_[process->index] = process;
  }

  template <class T>
  T take() {
    T value{};
    fill(value);
    return value;
  }

 private:
  template <class T>
  void fill(T& value) {
    if constexpr (Plain<T>) {
      value = in_.fixed<T>();
    } else if constexpr (std::same_as<T, std::string>) {
      value = in_.bytes();
    } else if constexpr (std::same_as<T, std::string_view>) {
      value = *texts_.emplace(in_.bytes()).first;
    } else if constexpr (std::same_as<T, const read::Process*>) {
      value = processes_.at(in_.sint());
    } else if constexpr (std::same_as<T, format::RowSet>) {
      for (size_t left = in_.count(); left > 0; --left) value.add(in_.bytes());
    } else if constexpr (kIs<T, std::optional>) {
      if (in_.uint() != 0) value = take<typename T::value_type>();
    } else if constexpr (kIs<T, std::unique_ptr>) {
      using Inner = typename T::element_type;
      if (in_.uint() != 0) value = std::make_unique<Inner>(take<Inner>());
    } else if constexpr (std::same_as<T, diagnose::Finding::Fact>) {
      const uint64_t kind = in_.uint();
      value = kind == 0   ? T(take<int64_t>())
              : kind == 1 ? T(take<double>())
                          : T(take<std::string>());
    } else if constexpr (std::ranges::range<T>) {
      for (size_t left = in_.count(); left > 0; --left) {
        if constexpr (requires { typename T::mapped_type; }) {
          fill(value[take<typename T::key_type>()]);
        } else {
          value.insert(value.end(), take<typename T::value_type>());
        }
      }
    } else {
      std::apply([&](auto&... each) { (fill(each), ...); }, members(value));
    }
  }

  format::ByteReader in_;
  Texts& texts_;
  std::unordered_map<int64_t, const read::Process*> processes_;
};

}  // namespace

std::string encode(Digest& digest) {
  Writer writer;
  writer.put(digest);
  return std::string(writer.out.view());
}

Digest decode(std::string_view bytes, const read::Run& run, Texts& texts) {
  return Reader(bytes, run, texts).take<Digest>();
}

}  // namespace stepscope::report
