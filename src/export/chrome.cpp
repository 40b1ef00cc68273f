// Chrome's trace event JSON.
#include <algorithm>
#include <utility>

#include "export/trace.hpp"
#include "format/bytes.hpp"

namespace stepscope::exporting {
namespace {

using read::append_json_string;

class ChromeSink : public TraceSink {
 public:
  ChromeSink(Output& output, int64_t base) : output_(output), out_(output.bytes), base_(base) {
    // Times are doubles to a viewer, which would lose the nanoseconds of Unix time.
    append_number(out_ += R"({"displayTimeUnit":"ms","baseTimeNanoseconds":)", base);
    out_ += R"(,"traceEvents":[)";
  }

  void finish() {
    out_ += "\n]}\n";
    output_.pass_on(1);
  }

  void add_process(uint32_t process, std::string_view name) override {
    process_ = process;
    name_something("process_name", 0, name);
  }

  void add_lane(uint32_t lane, std::string_view name, bool /*is_thread*/) override {
    name_something("thread_name", lane, name);
  }

  void add_counter(uint32_t /*counter*/, std::string_view name,
                   std::string_view /*unit*/) override {
    append_json_string(counters_.emplace_back(), name);
  }

  void begin(const Slice& /*slice*/, Label& /*label*/) override {}

  void end(const Slice& slice, Label& label, int64_t time, bool closed) override {
    open_event(R"({"ph":"X")", slice.lane, slice.start, time - slice.start);
    close_event(slice, label, closed);
  }

  void instant(const Slice& slice, Label& label) override {
    open_event(R"({"ph":"i","s":"t")", slice.lane, slice.start);
    close_event(slice, label, true);
  }

  void count(uint32_t counter, int64_t time, double value) override {
    open_event(R"({"ph":"C")", 0, time);
    out_.append(R"(,"name":)").append(counters_[counter - 1]).append(R"(,"args":{"value":)");
    append_number(out_, value);
    out_ += "}}";
    output_.pass_on_if_full();
  }

 private:
  // Appending each piece to a string would cost more than making it.
  struct Line {
    std::array<char, 192> letters;  // NOLINT: filled before it is read
    char* end = letters.data();

    void text(std::string_view piece) { end = std::ranges::copy(piece, end).out; }
    void number(std::integral auto value) { end = std::to_chars(end, end + 20, value).ptr; }

    void microseconds(std::string_view key, int64_t ns) {
      text(key);
      if (ns < 0) text("-");
      const uint64_t size = ns < 0 ? 0 - static_cast<uint64_t>(ns) : static_cast<uint64_t>(ns);
      number(size / 1000);
      *end++ = '.';
      for (const unsigned place : {100U, 10U, 1U})
        *end++ = static_cast<char>('0' + size % 1000 / place % 10);
    }

    void append_to(std::string& out) const {
      out.append(letters.data(), static_cast<size_t>(end - letters.data()));
    }
  };

  [[gnu::always_inline]] void open_event(std::string_view phase, uint32_t lane, int64_t time,
                                         std::optional<int64_t> duration = std::nullopt) {
    Line line;
    if (!std::exchange(first_, false)) line.text(",");
    line.text("\n");
    line.text(phase);
    line.text(R"(,"pid":)");
    line.number(process_);
    line.text(R"(,"tid":)");
    line.number(lane);
    line.microseconds(R"(,"ts":)", format::wrapping_sub(time, base_));
    if (duration) line.microseconds(R"(,"dur":)", *duration);
    line.append_to(out_);
  }

  void close_event(const Slice& slice, Label& label, bool closed) {
    if (label.encoded.empty()) {
      append_json_string(label.encoded += R"(,"name":)", label.name);
      if (!label.cat.empty()) append_json_string(label.encoded += R"(,"cat":)", label.cat);
      read::append_json_members(label.encoded += R"(,"args":{)", label.args);
    }
    out_ += label.encoded;
    Line line;
    if (slice.step) {
      if (!label.args.empty()) line.text(",");
      line.text(R"("step":)");
      line.number(*slice.step);
    }
    if (!closed) {
      if (slice.step || !label.args.empty()) line.text(",");
      line.text(R"("never_closed":true)");
    }
    line.text("}}");
    line.append_to(out_);
    output_.pass_on_if_full();
  }

  void name_something(std::string_view what, uint32_t lane, std::string_view name) {
    open_event(R"({"ph":"M")", lane, base_);
    append_json_string(out_ += R"(,"name":)", what);
    append_json_string(out_ += R"(,"args":{"name":)", name);
    out_ += "}}";
  }

  Output& output_;
  std::string& out_;
  int64_t base_;
  bool first_ = true;
  uint32_t process_ = 0;
  std::vector<std::string> counters_;
};

}  // namespace

Warnings write_chrome(const read::Run& run, const read::Selection& selection,
                      const Destination& to) {
  Output output(to);
  ChromeSink sink(output, trace_start(run, selection));
  Warnings warnings = write_trace(run, selection, sink, output);
  sink.finish();
  return warnings;
}

}  // namespace stepscope::exporting
