// Reading the journal of another process, and saving that of a dead one.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "format/framing.hpp"

namespace stepscope::journal {

struct Recovered {
  bool alive = false;
  // In the capture format. Empty if the journal is damaged, or changes too fast to be read.
  std::string tail;
};

// Reads the journal at `path`, if it belongs to the capture `id`. If its process is dead, saves the
// tail beside `capture` and removes the journal.
std::optional<Recovered> recover(const std::filesystem::path& path, const format::CaptureId& id,
                                 const std::filesystem::path& capture);

// Where journals go: STEPSCOPE_JOURNAL, or shared memory. Empty for "off".
std::filesystem::path directory();

std::vector<std::filesystem::path> list_journals(const std::filesystem::path& directory);

// If the journal's process is dead, saves the tail in its run and removes the journal.
void salvage(const std::filesystem::path& path);

// Salvages all but `own` on another thread, and waits only a moment: their runs may be on a file
// system that hangs.
void salvage_others(const std::filesystem::path& directory, const std::filesystem::path& own);

}  // namespace stepscope::journal
