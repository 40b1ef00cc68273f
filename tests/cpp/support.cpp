#include "support.hpp"

#include <stepscope/stepscope.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <numeric>
#include <sstream>

namespace stepscope::test {
namespace {

namespace fs = std::filesystem;

const read::Column& column_of(const read::Table& table, std::string_view name) {
  const auto found = std::ranges::find(table.columns, name, &read::Column::name);
  if (found == table.columns.end()) throw std::out_of_range("no column " + std::string(name));
  return *found;
}

bool is_null(const read::Column& column, size_t row) {
  return ((column.validity[row / 8] >> (row % 8)) & 1) == 0;
}

std::string cell(const read::Column& column, size_t row) {
  if (is_null(column, row)) return "-";
  if (column.type == read::Column::Type::boolean) {
    return ((column.words[row / 64] >> (row % 64)) & 1) != 0 ? "true" : "false";
  }
  const int64_t word = column.words[row];
  if (column.is_text())
    return {column.text.data() + word, column.text.data() + column.words[row + 1]};
  if (column.type == read::Column::Type::integer) return std::to_string(word);
  std::ostringstream out;
  out << std::bit_cast<double>(word);
  return out.str();
}

}  // namespace

Lines lines(const read::Table& table, std::initializer_list<std::string_view> columns) {
  Lines result(table.columns.front().size);
  std::string_view separator;
  for (const std::string_view name : columns) {
    const read::Column& column = column_of(table, name);
    for (size_t row = 0; row < result.size(); ++row) {
      result[row].append(separator).append(cell(column, row));
    }
    separator = " ";
  }
  return result;
}

Numbers numbers(const read::Table& table, std::string_view column) {
  const read::Column& found = column_of(table, column);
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

void RunTest::save(std::string_view capture) const {
  fs::create_directory(run_path);
  fs::remove(run_path / "a.steps");  // truncating a file makes ext4 sync it
  std::ofstream(run_path / "a.steps", std::ios::binary) << capture;
}

Script::Script() : bytes_(format::encode_file_header({1})) {
  begin_chunk(0);
  chunk_.set_properties({{"pid", "7"}, {"role", "main"}});
}

void Script::begin_chunk(int64_t time) {
  chunk_.reset(kStart + time, next_id_);
  chunk_.add_track({.id = 1, .thread = 1, .name = "MainThread", .has_steps = true});
  for (auto& [name, scope] : open_) {
    scope.site = chunk_.site({.name = name});
    chunk_.add_open_scope(0, scope);
  }
}

void Script::begin(std::string_view name, int64_t time) {
  const uint32_t site = chunk_.site({.name = name});
  open_.emplace_back(name, format::OpenScope{.site = site, .id = next_id_, .start = kStart + time});
  next_id_ += format::edge::kIdStride;
  chunk_.edges().begin(0, site, kStart + time);
}

void Script::end(int64_t time) {
  const format::OpenScope scope = open_.back().second;
  open_.pop_back();
  if (!open_.empty()) open_.back().second.child_ns += kStart + time - scope.start;
  chunk_.edges().end(0, scope.site, kStart + time);
  chunk_.cover(scope.start);
}

void Script::scope(std::string_view name, int64_t from, int64_t until) {
  begin(name, from);
  end(until);
}

void Script::step(std::string_view name, int64_t number, int64_t from, int64_t until, bool marked) {
  chunk_.add_step({.name = chunk_.string(name),
                   .marked = marked,
                   .number = number,
                   .start = kStart + from,
                   .duration = until - from});
}

void Script::open_step(std::string_view name, int64_t number, int64_t from, int64_t until) {
  chunk_.add_open_step({.name = chunk_.string(name),
                        .number = number,
                        .start = kStart + from,
                        .duration = until - from});
}

void Script::metric(std::string_view name, double value, int64_t time) {
  chunk_.add_value(
      {.series = chunk_.series({.name = name}), .time = kStart + time, .value = value});
}

void Script::end_chunk(int64_t time) {
  bytes_ += chunk_.finish(chunk_ends.size(), {.now = kStart + time, .wall = kStart + time});
  chunk_ends.push_back(bytes_.size());
  begin_chunk(time);
}

std::string Script::finish(int64_t time, format::EndState state) {
  chunk_.set_ending({.state = state});
  end_chunk(time);
  return bytes_;
}

}  // namespace stepscope::test
