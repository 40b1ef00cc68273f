// Chrome's trace event JSON.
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
    process_ = R"(,"pid":)" + std::to_string(process) + R"(,"tid":)";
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
    open_event(R"({"ph":"X")", slice.lane, slice.start);
    append_microseconds(R"(,"dur":)", time - slice.start);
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
  void append_microseconds(std::string_view key, int64_t ns) {
    out_.append(key).append(ns < 0 ? "-" : "");
    const uint64_t size = ns < 0 ? 0 - static_cast<uint64_t>(ns) : static_cast<uint64_t>(ns);
    append_number(out_, size / 1000);
    const auto digit = [&](uint64_t place) { return static_cast<char>('0' + size / place % 10); };
    out_.append({'.', digit(100), digit(10), digit(1)});
  }

  void open_event(std::string_view phase, uint32_t lane, int64_t time) {
    out_.append(std::exchange(separator_, ",\n")).append(phase).append(process_);
    append_number(out_, lane);
    append_microseconds(R"(,"ts":)", format::wrapping_sub(time, base_));
  }

  void close_event(const Slice& slice, Label& label, bool closed) {
    if (label.encoded.empty()) {
      append_json_string(label.encoded += R"(,"name":)", label.name);
      if (!label.cat.empty()) append_json_string(label.encoded += R"(,"cat":)", label.cat);
      read::append_json_members(label.encoded += R"(,"args":{)", label.args);
    }
    out_ += label.encoded;
    std::string_view comma = label.args.empty() ? "" : ",";
    if (slice.step)
      append_number(out_.append(std::exchange(comma, ",")).append(R"("step":)"), *slice.step);
    if (!closed) out_.append(comma).append(R"("never_closed":true)");
    out_ += "}}";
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
  std::string_view separator_ = "\n";
  std::string process_;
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
