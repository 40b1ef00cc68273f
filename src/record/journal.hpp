#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

#include "format/records.hpp"
#include "journal/layout.hpp"
#include "os/descriptor.hpp"
#include "os/mapping.hpp"

namespace stepscope::record {

std::string journal_name(const format::CaptureId& id);

// This process's journal: a file in shared memory, or plain memory where that cannot be had.
// Nothing is stored to before the file system has promised room for it, so there is no SIGBUS.
class Journal {
 public:
  struct Plan {
    std::filesystem::path path;  // empty for plain memory
    format::CaptureId id;
    std::filesystem::path capture;
    size_t first_pages;
    size_t max_pages;
  };

  explicit Journal(const Plan& plan);

  [[nodiscard]] journal::View view() const { return {memory_.data(), memory_.size()}; }
  [[nodiscard]] journal::Header& header() const { return view().header(); }

  // Empty in plain memory; error() then says why.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] int error() const { return error_; }

  // Each is false if there is no room.
  bool reserve_pages(size_t first, size_t count);
  bool reserve_lanes(size_t count);
  bool store_sites(std::string_view all_sites);

  // From here on, recovery starts at this checkpoint. One that does not fit leaves none.
  void commit(std::string_view checkpoint);
  void note_ending(const format::Ending& ending) const;

  // Frees the memory but keeps the addresses, as a thread may still be amid a store.
  void release(bool keep_file);
  void abandon_in_child() { file_.close(); }

 private:
  bool create_file(const Plan& plan, size_t size);
  bool reserve(size_t offset, size_t size);
  bool reserve_area(const journal::Area& area, size_t& reserved, size_t needed);

  std::filesystem::path path_;
  int error_ = 0;
  os::Descriptor file_;
  os::Mapping memory_;
  std::mutex mutex_;
  bool released_ = false;
  size_t lanes_reserved_ = 0;
  size_t sites_reserved_ = 0;
  std::array<size_t, 2> checkpoints_reserved_{};
};

}  // namespace stepscope::record
