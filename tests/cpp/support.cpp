#include "support.hpp"

#include <stepscope/stepscope.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <numeric>
#include <sstream>

#include "report/digest.hpp"

namespace stepscope::test {
namespace {

namespace fs = std::filesystem;

const tables::Column& column_of(const tables::Table& table, std::string_view name) {
  const auto found = std::ranges::find(table.columns, name, &tables::Column::name);
  if (found == table.columns.end()) throw std::out_of_range("no column " + std::string(name));
  return *found;
}

bool is_null(const tables::Column& column, size_t row) {
  return ((column.validity[row / 8] >> (row % 8)) & 1) == 0;
}

std::string cell(const tables::Column& column, size_t row) {
  if (is_null(column, row)) return "-";
  if (column.type == tables::Column::Type::boolean) {
    return ((column.words[row / 64] >> (row % 64)) & 1) != 0 ? "true" : "false";
  }
  const int64_t word = column.words[row];
  if (column.is_text())
    return {column.text.data() + word, column.text.data() + column.words[row + 1]};
  if (column.type == tables::Column::Type::integer) return std::to_string(word);
  std::ostringstream out;
  out << std::bit_cast<double>(word);
  return out.str();
}

}  // namespace

Lines lines(const tables::Table& table, std::initializer_list<std::string_view> columns) {
  Lines result(table.columns.front().size);
  std::string_view separator;
  for (const std::string_view name : columns) {
    const tables::Column& column = column_of(table, name);
    for (size_t row = 0; row < result.size(); ++row) {
      result[row].append(separator).append(cell(column, row));
    }
    separator = " ";
  }
  return result;
}

Numbers numbers(const tables::Table& table, std::string_view column) {
  const tables::Column& found = column_of(table, column);
  Numbers result;
  for (size_t row = 0; row < found.size; ++row) {
    result.push_back(is_null(found, row) ? -1 : found.words[row]);
  }
  return result;
}

Numbers first_numbers(size_t count) {
  Numbers result(count);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

void RunTest::SetUp() {
  stepscope_stop();
  Lines settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    if (text.starts_with("STEPSCOPE_")) settings.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : settings) unsetenv(name.c_str());

  std::string pattern = fs::temp_directory_path() / "stepscope-test-XXXXXX";
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  root = fs::canonical(pattern);
  run_path = root / "run";
  journals = root / "journals";
  fs::create_directory(journals);
  setenv("STEPSCOPE_JOURNAL", journals.c_str(), 1);
}

void RunTest::TearDown() {
  stepscope_stop();
  fs::remove_all(root);
}

diagnose::Diagnosis RunTest::diagnose_run() const {
  const read::Run run = open();
  const auto parts = report::Parts::findings;
  return report::conclude(run, {}, report::digest_run(run, {}, parts), parts).diagnosis;
}

void RunTest::save(std::string_view capture, const std::string& name) const {
  const fs::path path = run_path / (name + ".steps");
  fs::create_directory(run_path);
  fs::remove(path);  // truncating a file makes ext4 sync it
  std::ofstream(path, std::ios::binary) << capture;
}

Script::Script(format::Properties properties, int64_t start)
    : start_(start), bytes_(format::encode_file_header({1})) {
  begin_chunk(0);
  properties.insert({{"pid", "7"}, {"role", "main"}});
  chunk_.set_properties(properties);
}

void Script::begin_chunk(int64_t time) {
  chunk_.reset(start_ + time, next_id_);
  chunk_.add_track({.id = 1, .thread = 1, .name = "MainThread", .has_steps = true});
  for (auto& [site, scope] : open_) {
    scope.site = chunk_.site(site);
    chunk_.add_open_scope(0, scope);
  }
}

void Script::begin(std::string_view name, int64_t time, std::string_view cat) {
  const format::Site named{.name = *texts_.emplace(name).first, .cat = *texts_.emplace(cat).first};
  const uint32_t site = chunk_.site(named);
  open_.emplace_back(named,
                     format::OpenScope{.site = site, .id = next_id_, .start = start_ + time});
  next_id_ += format::edge::kIdStride;
  chunk_.edges().begin(0, site, start_ + time);
}

void Script::end(int64_t time) {
  const format::OpenScope scope = open_.back().second;
  open_.pop_back();
  if (!open_.empty()) open_.back().second.child_ns += start_ + time - scope.start;
  chunk_.edges().end(0, scope.site, start_ + time);
  chunk_.cover(scope.start);
}

void Script::scope(std::string_view name, int64_t from, int64_t until, std::string_view cat) {
  begin(name, from, cat);
  end(until);
}

void Script::on_device(int64_t begun, int64_t from, int64_t until) {
  const uint64_t id = next_id_ - format::edge::kIdStride;
  chunk_.add_ticket(id, {.number = id, .flags = format::Ticket::kOnDevice});
  chunk_.add_device_interval({.ticket = id, .start = start_ + from, .duration = until - from},
                             start_ + begun);
}

void Script::step(std::string_view name, int64_t number, int64_t from, int64_t until, bool marked) {
  chunk_.add_step({.name = chunk_.string(name),
                   .marked = marked,
                   .number = number,
                   .start = start_ + from,
                   .duration = until - from});
}

void Script::open_step(std::string_view name, int64_t number, int64_t from, int64_t until) {
  chunk_.add_open_step({.name = chunk_.string(name),
                        .number = number,
                        .start = start_ + from,
                        .duration = until - from});
}

void Script::metric(std::string_view name, double value, int64_t time) {
  this->value({.name = name}, value, time);
}

void Script::value(const format::Series& series, double value, int64_t time) {
  chunk_.add_value({.series = chunk_.series(series), .time = start_ + time, .value = value});
}

void Script::stack(format::Stack stack) {
  stack.time += start_;
  chunk_.add_stack(stack);
}

void Script::lag(int64_t time, int64_t done, unsigned flags) {
  chunk_.add_lag({.track = 1, .time = start_ + time, .ns = done - time, .flags = flags});
}

void Script::end_chunk(int64_t time) {
  bytes_ += chunk_.finish(chunk_ends.size(), {.now = start_ + time, .wall = start_ + time});
  chunk_ends.push_back(bytes_.size());
  begin_chunk(time);
}

std::string Script::finish(int64_t time, format::EndState state) {
  chunk_.set_ending({.state = state});
  end_chunk(time);
  return bytes_;
}

}  // namespace stepscope::test
