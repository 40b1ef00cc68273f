#include "read/capture_bytes.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "os/descriptor.hpp"

namespace stepscope::read {
namespace {

// A process may have only so many mappings, and a run may have more workers than that.
constexpr size_t kMapFrom = 32 << 10;
constexpr size_t kMostResident = 16 << 20;
constexpr size_t kBlockBytes = 2 << 20;  // the kernel maps the pages around a fault too

std::vector<char> read_up_to(const os::Descriptor& file, size_t offset, size_t size) {
  std::vector<char> bytes(size);
  size_t filled = 0;
  for (ssize_t got = 1; filled < size && got > 0; filled += static_cast<size_t>(got)) {
    got = ::pread(file.get(), bytes.data() + filled, size - filled,
                  static_cast<off_t>(offset + filled));
    if (got < 0) throw base::ReadError(os::describe_error(errno));
  }
  bytes.resize(filled);
  return bytes;
}

}  // namespace

FileBytes::FileBytes(const std::filesystem::path& path, size_t offset) : offset_(offset) {
  os::Descriptor file;
  const auto status = file.open(path.c_str(), O_RDONLY | O_NONBLOCK) ? file.status() : std::nullopt;
  if (!status) throw base::ReadError(os::describe_error(errno));
  if (!S_ISREG(status->st_mode)) throw base::ReadError("it is not a regular file");
  const auto size = static_cast<size_t>(status->st_size);
  if (size < offset) throw base::ReadError("it has become shorter");
  if (size - offset >= (offset == 0 ? kMapFrom : kMostResident)) {
    mapping_ = os::Mapping(size, PROT_READ, MAP_PRIVATE, file.get());
  }
  if (mapping_) recent_ = std::make_unique<RecentBlocks>();
  if (!mapping_) copy_ = read_up_to(file, offset, size - offset);
}

CaptureBytes::CaptureBytes(const std::filesystem::path& path, size_t offset) : file_(path, offset) {
  scan_chunks(file_.view());
  find_end(offset);
}

CaptureBytes::CaptureBytes(const std::filesystem::path& path) : file_(path, 0) {
  scan(file_.view());
  find_end(0);
}

CaptureBytes::CaptureBytes(std::string_view bytes) : file_(bytes) { scan(file_.view()); }

void CaptureBytes::find_end(size_t offset) {
  end = offset + file_.view().size() - cut_off;
  if (ends_open) end -= sizeof(format::ChunkHeader) + chunks.back().payload.size();
}

size_t FileBytes::offset_of(std::string_view bytes) const {
  return static_cast<size_t>(reinterpret_cast<uintptr_t>(bytes.data()) -
                             reinterpret_cast<uintptr_t>(mapping_.data()));
}

void FileBytes::release_pages(std::string_view bytes) const {
  const size_t offset = offset_of(bytes);
  if (offset >= mapping_.size()) return;
  const size_t first = offset / kBlockBytes * kBlockBytes;
  const size_t until = std::min(
      (offset + bytes.size() + kBlockBytes - 1) / kBlockBytes * kBlockBytes, mapping_.size());
  madvise(mapping_.data() + first, until - first, MADV_DONTNEED);
}

void FileBytes::release_later(std::string_view bytes) const {
  constexpr size_t kWorthACall = 96 << 10;
  if (bytes.size() >= kWorthACall) return release_pages(bytes);
  const size_t offset = offset_of(bytes);
  if (offset >= mapping_.size()) return;
  for (size_t block = offset / kBlockBytes + 1; block <= (offset + bytes.size()) / kBlockBytes + 1;
       ++block) {
    if (std::ranges::any_of(recent_->blocks, [&](size_t known) { return known == block; }))
      continue;
    const size_t oldest =
        recent_->blocks.at(recent_->count++ % recent_->blocks.size()).exchange(block);
    if (oldest > 0) release_pages(mapping_.view().substr((oldest - 1) * kBlockBytes, kBlockBytes));
  }
}

void CaptureBytes::scan(std::string_view bytes) {
  if (bytes.empty()) throw base::ReadError("it is empty");
  const bool has_magic = bytes.starts_with(format::kFileMagic.substr(0, bytes.size()));
  if (const auto header = format::decode_file_header(bytes)) {
    if (header->version > format::kVersion) {
      throw base::ReadError("its format, version " + std::to_string(header->version) +
                            ", needs a newer stepscope");
    }
    id = header->id;
    bytes.remove_prefix(sizeof *header);
  }
  scan_chunks(bytes);
  if (chunks.empty()) {
    throw base::ReadError(has_magic ? "it is cut off or damaged before its first chunk"
                                    : "it is not a stepscope capture");
  }
}

void CaptureBytes::scan_chunks(std::string_view bytes) {
  size_t unread = 0;
  // Else a file of headers that each claim all the rest would take quadratic time.
  size_t may_waste = 4 * bytes.size();
  const auto intact = [&](const ChunkRef& chunk) {
    if (chunk.payload.size() > may_waste) return false;
    may_waste -= chunk.payload.size();
    return chunk.intact();
  };
  for (std::string_view resident = bytes; !bytes.empty();) {
    if (const size_t passed = resident.size() - bytes.size(); passed >= kMostResident) {
      file_.release_pages(std::exchange(resident, bytes).substr(0, passed));
    }
    if (const auto found =
            format::find_chunk(bytes, chunks.empty() ? 0 : chunks.back().payload.size())) {
      const std::string_view rest = bytes.substr(found->size);
      // If bytes went missing from this chunk, its size leads past the start of the next.
      if (rest.starts_with(format::kChunkMarker) || found->chunk.header.sequels > 0 ||
          intact(found->chunk)) {
        chunks.push_back(found->chunk);
        ends_open = found->is_open;
        skipped += std::exchange(unread, 0);
        bytes = rest;
        continue;
      }
    }
    const size_t next = std::min(bytes.find(format::kChunkMarker, 1), bytes.size());
    unread += next;
    bytes.remove_prefix(next);
  }
  cut_off = unread;
}

}  // namespace stepscope::read
