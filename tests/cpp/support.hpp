#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "diagnose/diagnosis.hpp"
#include "format/chunk_builder.hpp"
#include "tables/tables.hpp"

namespace stepscope::test {

using Lines = std::vector<std::string>;
using Numbers = std::vector<int64_t>;

// A line for each row: the named columns, separated by spaces, with "-" for null.
Lines lines(const tables::Table& table, std::initializer_list<std::string_view> columns);

// With -1 for null.
Numbers numbers(const tables::Table& table, std::string_view column);

// 0, 1, ... count - 1.
Numbers first_numbers(size_t count);

// Gives a test its own run and journal directories, and an environment without our settings.
class RunTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] read::Run open() const { return {run_path, "all"}; }
  [[nodiscard]] tables::Table steps() const { return tables::steps_table(open(), {}); }
  [[nodiscard]] tables::Table scopes() const { return tables::scopes_table(open(), {}); }
  [[nodiscard]] tables::Table metrics() const { return tables::metrics_table(open(), {}); }
  [[nodiscard]] tables::Table events() const { return tables::events_table(open(), {}); }
  [[nodiscard]] size_t dropped() const { return open().processes().front()->dropped; }

  [[nodiscard]] diagnose::Diagnosis diagnose_run() const;

  void save(std::string_view capture, const std::string& name = "a") const;

  std::filesystem::path root;
  std::filesystem::path run_path;
  std::filesystem::path journals;
};

// Writes the capture of one thread. Times are nanoseconds after its start.
class Script {
 public:
  static constexpr int64_t kStart = 1'700'000'000'000'000'000;

  explicit Script(format::Properties properties = {}, int64_t start = kStart);

  void begin(std::string_view name, int64_t time, std::string_view cat = {});
  void end(int64_t time);
  void scope(std::string_view name, int64_t from, int64_t until, std::string_view cat = {});
  // Of the scope that began last.
  void on_device(int64_t begun, int64_t from, int64_t until);
  void step(std::string_view name, int64_t number, int64_t from, int64_t until,
            bool marked = false);
  void open_step(std::string_view name, int64_t number, int64_t from, int64_t until);
  void metric(std::string_view name, double value, int64_t time);
  void value(const format::Series& series, double value, int64_t time);
  void stack(format::Stack stack);
  void lag(int64_t time, int64_t done, unsigned flags = 0);

  void end_chunk(int64_t time);
  std::string finish(int64_t time, format::EndState state = format::EndState::finished);

  std::vector<size_t> chunk_ends;  // offsets in the capture

 private:
  void begin_chunk(int64_t time);

  int64_t start_;
  format::ChunkBuilder chunk_;
  std::string bytes_;
  std::vector<std::pair<format::Site, format::OpenScope>> open_;
  std::set<std::string> texts_;
  uint64_t next_id_ = 2;
};

}  // namespace stepscope::test
