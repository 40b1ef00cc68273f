#include "record/scope_segments.hpp"

#include <unistd.h>

#include <cerrno>
#include <numeric>

namespace stepscope::record {
namespace {

constexpr size_t kSegments = 8;

}  // namespace

ScopeSegments::ScopeSegments(const std::filesystem::path& capture, const format::CaptureId& id,
                             size_t cap)
    : directory_(std::filesystem::path(capture).replace_extension(format::kScopesSuffix)),
      id_(id),
      cap_(cap) {}

std::filesystem::path ScopeSegments::path_of(uint64_t number) const {
  return directory_ / std::to_string(number);
}

void ScopeSegments::make_room(size_t size) {
  if (!newest_ || sizes_.back() + size > cap_ / kSegments) {
    newest_.emplace(path_of(next_number_++), id_);
    sizes_.push_back(sizeof(format::FileHeader));
  }
  sizes_.back() += size;
  while (sizes_.size() > 1 && std::reduce(sizes_.begin(), sizes_.end()) > cap_) {
    unlink(path_of(next_number_ - sizes_.size()).c_str());
    sizes_.pop_front();
  }
}

int ScopeSegments::append(std::string_view& data) {
  int error = ENOENT;
  if (newest_) {
    const size_t before = newest_->size();
    error = newest_->append(data);
    written_ += newest_->size() - before;
  }
  if (error != ENOENT) return error;
  newest_.reset();
  data = {};
  return 0;
}

}  // namespace stepscope::record
