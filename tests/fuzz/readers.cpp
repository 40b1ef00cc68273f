// libFuzzer's way into each parser, and through it into all that reads a run. FUZZ_PARSER is
// `capture`, `journal`, `vor` or `trace`, and STEPSCOPE_JOURNAL a folder that it may fill.
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "export/export.hpp"
#include "format/bytes.hpp"
#include "journal/layout.hpp"
#include "journal/recovery.hpp"
#include "open/formats.hpp"
#include "report/digest.hpp"
#include "tables/tables.hpp"
#include "view/pictures.hpp"
#include "view/timeline.hpp"

namespace stepscope::test {
namespace {

namespace fs = std::filesystem;

fs::path save(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

// `end` is where the next chunk begins.
void mend_sequels(std::string& capture, size_t at, size_t end, uint64_t sequence) {
  try {
    while (at < end && capture[at] == format::kSequelMarker) {
      format::ByteReader in(std::string_view(capture).substr(at + 1, end - at - 1));
      const uint32_t checksum = format::sequel_checksum(in.bytes(), ++sequence);
      in.fixed<uint32_t>();
      at = end - in.remaining();
      std::memcpy(&capture[at - sizeof checksum], &checksum, sizeof checksum);
    }
  } catch (const std::runtime_error&) {
    return;  // it is cut off
  }
  if (format::ChunkHeader seal; end - at == sizeof seal) {
    std::memcpy(&seal, &capture[at], sizeof seal);
    capture.replace(at, sizeof seal, format::encode_seal(seal));
  }
}

// With true checksums, or no change would get past them.
std::string sealed(std::string capture) {
  format::ChunkHeader header;
  for (size_t at = capture.find(format::kChunkMarker);
       at != std::string::npos && at + sizeof header <= capture.size();
       at = capture.find(format::kChunkMarker, at + sizeof header)) {
    std::memcpy(&header, capture.data() + at, sizeof header);
    if (header.sequels != 0) continue;  // which leaves a way to damaged ones
    const size_t first = at + sizeof header;
    const size_t end = std::min(capture.find(format::kChunkMarker, first), capture.size());
    const bool goes_on = (header.flags & format::ChunkHeader::kMayGoOn) != 0;
    const size_t size = goes_on ? std::min<size_t>(header.payload_size, end - first) : end - first;
    capture.replace(
        at, sizeof header,
        format::encode_chunk_header(header, std::string_view(capture).substr(first, size)));
    mend_sequels(capture, first + size, end, header.sequence);
  }
  return capture;
}

// A journal is mostly holes, so the input is pieces of it: offset u32, size u16, bytes.
fs::path recover_journal(std::string_view pieces, const fs::path& folder) {
  constexpr size_t kSize = journal::kPagesOffset + 128 * journal::kPageSize;
  const fs::path path = save(folder / "fuzzed.journal", "");
  fs::resize_file(path, kSize);
  fs::path capture = folder / "a.steps";
  {
    std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
    const auto put = [&](size_t offset, std::string_view bytes) {
      file.seekp(static_cast<std::streamoff>(offset)) << bytes.substr(0, kSize - offset);
    };
    for (format::ByteReader in(pieces); in.remaining() >= 6;) {
      const size_t offset = in.fixed<uint32_t>() % kSize;
      const size_t size = in.fixed<uint16_t>();
      put(offset, in.raw(std::min<size_t>(size, in.remaining())));
    }
    // The tail is saved where this says, so the input has no say in it.
    put(offsetof(journal::Header, capture_path), capture.string() + '\0');
  }
  journal::salvage(path);
  return capture;
}

void draw(const read::Run& run) {
  const read::Process& process = *run.processes().front();
  const view::Sheet sheet(run, process.attempt, process.rank, "train");
  const view::Rows rows{0, sheet.size()};
  view::Traces traces;
  view::describe_sheet(sheet);
  view::draw_strip(sheet, rows, 16);
  view::draw_timeline(sheet, rows, {0, 1'000'000'000}, 16, "", traces);
  if (sheet.size() > 0) static_cast<void>(sheet.explain(0));
}

void read_in_every_way(const fs::path& path) {
  const read::Run run(path, "all", opening::importer());
  for (const auto table :
       {tables::steps_table, tables::scopes_table, tables::metrics_table, tables::events_table,
        tables::samples_table, tables::stacks_table, tables::operators_table}) {
    table(run, {});
  }
  report::conclude(run, {}, report::digest_run(run, {}, report::Parts::all), report::Parts::all);
  for (const auto write : {exporting::write_chrome, exporting::write_perfetto,
                           exporting::write_speedscope, exporting::write_tensorboard}) {
    write(run, {}, [](std::string_view /*bytes*/, double /*progress*/) {});
  }
  draw(run);
  static_cast<void>(run.warnings());
}

fs::path store(std::string_view input) {
  const char* setting = std::getenv("FUZZ_PARSER");
  const std::string_view parser = setting != nullptr ? setting : "";
  if (parser.empty() || std::getenv("STEPSCOPE_JOURNAL") == nullptr)
    throw std::invalid_argument("set FUZZ_PARSER and STEPSCOPE_JOURNAL");
  const fs::path folder = journal::directory() / "fuzzed";
  fs::remove_all(folder);
  fs::create_directory(folder);
  if (parser == "journal") return recover_journal(input, folder);
  if (parser == "capture") return save(folder / "a.steps", sealed(std::string(input)));
  return save(folder / (parser == "vor" ? "a.vor" : "a.json"), input);
}

}  // namespace
}  // namespace stepscope::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace stepscope;
  try {
    test::read_in_every_way(test::store({data, size}));
  } catch (const base::ReadError&) {
    return 0;  // the one way to refuse a file
  }
  return 0;
}
