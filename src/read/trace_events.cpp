#include "read/trace_events.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

#include "read/json_cursor.hpp"

namespace stepscope::read {
namespace {

// Past this, a quote has gone astray.
constexpr size_t kLargestValue = 64 << 20;

bool read_args(JsonCursor& json, TraceEvent& event) {
  return json.object([&](std::string_view key) {
    auto& args = event.args;
    std::string_view ignored;
    return json.value(key == "External id"   ? args.external_id
                      : key == "correlation" ? args.correlation
                      : key == "device"      ? args.device
                      : key == "stream"      ? args.stream
                      : key == "Input Dims"  ? args.input_dims
                      : key == "name"        ? args.name
                      : key == "hlo_op"      ? args.hlo_op
                      : key == "step_num"    ? args.step_num
                      : key == "unix_ns"     ? args.unix_ns
                                             : ignored);
  });
}

bool read_event(JsonCursor& json, TraceEvent& event) {
  event = {};
  return json.object([&](std::string_view key) {
    if (key == "args" && json.peek() == '{') return read_args(json, event);
    std::string_view ignored;
    return json.value(key == "ph"     ? event.phase
                      : key == "cat"  ? event.cat
                      : key == "name" ? event.name
                      : key == "pid"  ? event.pid
                      : key == "tid"  ? event.tid
                      : key == "ts"   ? event.ts
                      : key == "dur"  ? event.dur
                                      : ignored);
  });
}

class Reader {
 public:
  Reader(TextStream& stream, const TraceVisitor& visit) : stream_(stream), visit_(visit) {}

  TraceDamage read() {
    damage_.ends_early = !(take('[') ? events() : take('{') && members());
    // A gzip's checksum comes last.
    do {
      stream_.consume(stream_.rest().size());
    } while (!damage_.ends_early && stream_.extend());
    return damage_;
  }

 private:
  // Consumes what `parse` accepts, and gives it more text for as long as it runs out.
  template <class Parse>
  bool attempt(Parse parse) {
    for (;;) {
      JsonCursor json(stream_.rest());
      if (parse(json)) {
        stream_.consume(static_cast<size_t>(json.position() - stream_.rest().data()));
        return true;
      }
      if (!json.ran_out() || stream_.rest().size() > kLargestValue || !stream_.extend())
        return false;
    }
  }

  bool take(char letter) {
    return attempt([&](JsonCursor& json) { return json.take(letter); });
  }

  bool members() {
    while (!take('}')) {
      std::string_view key;
      std::string_view value;
      const bool whole = attempt([&](JsonCursor& json) {
        return json.key(key) && (key == "traceEvents" ? json.take('[') : json.value(value));
      });
      if (!whole) return false;
      if (key != "traceEvents") {
        visit_.header(key, value);
      } else if (!events()) {
        return false;
      }
      take(',');
    }
    return true;
  }

  bool events() {
    TraceEvent event;
    for (;; take(',')) {
      if (attempt([&](JsonCursor& json) { return read_event(json, event); })) {
        visit_.event(event);
        continue;
      }
      if (take(']')) return true;
      if (!find_next_event()) return false;
      ++damage_.skipped_events;
    }
  }

  // Some versions of PyTorch leave the quotes in a name unescaped.
  bool find_next_event() {
    for (size_t skipped = 0; skipped <= kLargestValue;) {
      const size_t brace = stream_.rest().find('}');
      const size_t size = brace == std::string_view::npos ? stream_.rest().size() : brace + 1;
      stream_.consume(size);
      skipped += size;
      if (brace == std::string_view::npos && !stream_.extend()) return false;
      if (brace == std::string_view::npos) continue;
      const bool found = attempt([](JsonCursor& json) {
        TraceEvent event;
        const JsonCursor before = json;
        if (json.take(']') && (json.take('}') || (json.take(',') && json.take('"')))) {
          json = before;
          return true;
        }
        if (!json.take(',') || !read_event(json, event) || event.phase.empty()) return false;
        json = before;
        return true;
      });
      if (found) return true;
    }
    return false;
  }

  TextStream& stream_;
  const TraceVisitor& visit_;
  TraceDamage damage_;
};

}  // namespace

TraceDamage read_trace_events(TextStream& stream, const TraceVisitor& visit) {
  return Reader(stream, visit).read();
}

std::optional<int64_t> to_whole_number(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> microseconds_to_ns(std::string_view text) {
  constexpr int64_t kMost = 4'000'000'000'000'000;
  const size_t point = std::min(text.find('.'), text.size());
  const std::string_view fraction = text.substr(std::min(point + 1, text.size()));
  const auto whole = to_whole_number(text.substr(0, point));
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  if (whole && *whole >= 0 && *whole < kMost && std::ranges::all_of(fraction, is_digit) &&
      !text.starts_with('-')) {
    int64_t ns = *whole;
    for (size_t place = 0; place < 3; ++place)
      ns = ns * 10 + (place < fraction.size() ? fraction[place] - '0' : 0);
    return ns + (fraction.size() > 3 && fraction[3] >= '5' ? 1 : 0);
  }
  std::istringstream in{std::string(text)};
  in.imbue(std::locale::classic());
  double value = 0;
  const bool valid = in >> value && in.eof() && std::abs(value) < static_cast<double>(kMost);
  return valid ? std::optional<int64_t>(std::llround(value * 1000)) : std::nullopt;
}

}  // namespace stepscope::read
