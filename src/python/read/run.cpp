#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/say.hpp"
#include "export/relay.hpp"
#include "open/formats.hpp"
#include "python/read/dicts.hpp"
#include "read/rank_view.hpp"
#include "tables/tables.hpp"

namespace {

namespace nb = nanobind;
using namespace stepscope;
using Ranges = std::optional<std::vector<std::pair<int64_t, int64_t>>>;

read::NumberSet to_number_set(const Ranges& pairs) {
  if (!pairs) return {};
  std::vector<format::Range> ranges;
  for (const auto& [low, high] : *pairs) ranges.push_back({low, high});
  return read::NumberSet(std::move(ranges));
}

std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// Arrow's usual strings have offsets of 32 bits. Its own cast would load all of its kernels.
nb::bytes narrow_offsets(const tables::Column& column) {
  const std::vector<int32_t> offsets(column.words.begin(), column.words.end());
  return nb::bytes(offsets.data(), offsets.size() * sizeof offsets[0]);
}

// A buffer is bytes, or an address and a size for pyarrow to wrap without a copy.
nb::list describe_columns(const tables::Table& table) {
  const auto buffer = [](const auto& data) {
    return nb::make_tuple(reinterpret_cast<uintptr_t>(data.data()), data.size() * sizeof data[0]);
  };
  nb::list columns;
  for (const tables::Column& column : table.columns) {
    nb::list buffers;
    buffers.append(buffer(column.validity));
    const bool narrow = column.is_text() && column.text.size() <= INT32_MAX;
    narrow ? buffers.append(narrow_offsets(column)) : buffers.append(buffer(column.words));
    if (column.is_text()) buffers.append(buffer(column.text));
    const bool real = column.type == tables::Column::Type::real;
    const bool boolean = column.type == tables::Column::Type::boolean;
    const char* type = narrow             ? "string"
                       : column.is_text() ? "large_string"
                       : real             ? "float64"
                       : boolean          ? "bool"
                                          : "int64";
    columns.append(nb::make_tuple(python::to_str(column.name), type, column.size, buffers));
  }
  return columns;
}

template <auto Write>
nb::list stream_to(const read::Run& run, const read::Selection& selection,
                   const nb::callable& take) {
  exporting::Warnings warnings;
  {
    const nb::gil_scoped_release release;
    const auto encode = [&](const base::Destination& to) { return Write(run, selection, to); };
    warnings = exporting::relay(encode, [&](std::string_view bytes, double progress) {
      const nb::gil_scoped_acquire acquire;
      take(nb::bytes(bytes.data(), bytes.size()), progress);
    });
  }
  return python::to_list(warnings);
}

template <auto Summarize>
nb::dict summary_by(const read::Run& run, const read::Selection& selection) {
  const analyze::Summary summary = [&] {
    const nb::gil_scoped_release release;
    return Summarize(run, selection);
  }();
  return python::describe_summary(summary);
}

bool has_steps(const read::Run& run, const read::Selection& selection) {
  return std::ranges::any_of(run.ranks(selection), [&](const read::Rank& rank) {
    return !read::RankView::parts_for(rank, selection).empty();
  });
}

// Pieces are joined up to about this many rows, as each costs Python some work.
std::optional<tables::Table> next_batch(tables::TableStream& stream) {
  constexpr size_t kRows = 16384;
  constexpr int kMostPieces = 256;
  tables::Table table = stream.empty();
  int pieces = 0;
  while (table.columns.front().size < kRows && pieces < kMostPieces && stream.append_next(table))
    ++pieces;
  return pieces == 0 ? std::nullopt : std::optional(std::move(table));
}

void translate(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const base::ReadError& error) {
    PyErr_SetObject(static_cast<PyObject*>(error_type), python::to_str(error.what()).ptr());
  }
}

}  // namespace

void stepscope::python::add_run(nb::module_ module) {
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  nb::register_exception_translator(
      translate,
      nb::object(nb::module_::import_("stepscope").attr("CaptureError")).release().ptr());

  nb::class_<read::Selection>(module, "Selection")
      .def(
          "__init__",
          [](read::Selection* self, const Ranges& ranks, const Ranges& steps,
             std::optional<std::string> step_name, std::optional<int64_t> since_ns) {
            new (self) read::Selection{to_number_set(ranks),
                                       to_number_set(steps),
                                       std::move(step_name),
                                       {since_ns.value_or(format::kLowest), format::kHighest}};
          },
          nb::arg("ranks") = nb::none(), nb::arg("steps") = nb::none(),
          nb::arg("step_name") = nb::none(), nb::arg("since_ns") = nb::none())
      .def_prop_ro("picks_steps", &read::Selection::picks_steps)
      .def("of_rank", [](read::Selection selection, int64_t rank) {
        selection.ranks = read::NumberSet({{rank, rank}});
        return selection;
      });

  nb::class_<tables::Table>(module, "Table")
      .def("columns", describe_columns)
      .def("warnings", [](const tables::Table& table) { return python::to_list(table.warnings); });

  nb::class_<tables::TableStream>(module, "TableStream")
      .def(
          "__init__",
          [](tables::TableStream* self, const read::Run& run, const read::Selection& selection,
             const std::string& name) {
            new (self) tables::TableStream(run, selection, name, false);
          },
          nb::keep_alive<1, 2>())
      .def("empty", &tables::TableStream::empty)
      .def("next_batch", next_batch, unlocked)
      .def("progress", &tables::TableStream::progress);

  nb::class_<read::Run>(module, "Run")
      .def("__init__",
           [](read::Run* self, const nb::bytes& path, const nb::bytes& attempt) {
             const std::string path_text = to_string(path);
             const std::string attempt_text = to_string(attempt);
             const nb::gil_scoped_release release;
             new (self) read::Run(path_text, attempt_text, opening::importer());
           })
      .def("refresh", &read::Run::refresh, unlocked)
      .def("describe", python::describe_run)
      .def("losses", [](const read::Run& run) { return python::to_list(run.losses()); })
      .def("warnings", [](const read::Run& run) { return python::to_list(run.warnings()); })
      .def("summarize", summary_by<analyze::summarize>)
      .def("summarize_tree", summary_by<analyze::summarize_tree>)
      .def("has_ranks",
           [](const read::Run& run, const read::Selection& selection) {
             return !run.ranks(selection).empty();
           })
      .def("has_steps", has_steps, unlocked)
      .def("write_chrome", stream_to<exporting::write_chrome>)
      .def("write_perfetto", stream_to<exporting::write_perfetto>)
      .def("write_speedscope", stream_to<exporting::write_speedscope>)
      .def("write_tensorboard", stream_to<exporting::write_tensorboard>)
      .def("steps", tables::steps_table, unlocked)
      .def("scopes", tables::scopes_table, unlocked)
      .def("metrics", tables::metrics_table, unlocked)
      .def("events", tables::events_table, unlocked)
      .def("samples", tables::samples_table, unlocked)
      .def("stacks", tables::stacks_table, unlocked)
      .def("lines", tables::lines_table, unlocked)
      .def("sum_stacks",
           [](const read::Run& run, const read::Selection& selection) {
             return describe_stack_sums(
                 python::unlocked([&] { return read::sum_stacks(run, selection); }));
           })
      .def("operators", tables::operators_table, unlocked)
      .def("tree", nb::overload_cast<const read::Run&, const read::Selection&>(analyze::tree_table),
           unlocked);

  module.def("say_time", say::time).def("say_bytes", say::bytes).def("say_number", say::number);
  module.def("is_capture",
             [](const nb::bytes& path) { return opening::is_recording(to_string(path)); });
}
