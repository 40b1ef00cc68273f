#include "record/sites.hpp"

#include "journal/entries.hpp"

namespace stepscope::record {

uint32_t Sites::add(const format::Site& site) {
  const std::scoped_lock lock(mutex);
  scratch_.clear();
  journal::write_site(scratch_, site);
  if (rows_.size() >= journal::kMaxSite ||
      rows_.concatenated().size() + scratch_.size() > journal::kSiteArea.size) {
    return 0;
  }
  const uint32_t number = rows_.add(scratch_.view()) + 1;
  return !rings_ || rings_->journal.store_sites(rows_.concatenated()) ? number : 0;
}

std::string Sites::row(uint32_t site) {
  const std::scoped_lock lock(mutex);
  return std::string(site - 1 < rows_.size() ? rows_[site - 1] : "");
}

bool Sites::copy_to(std::shared_ptr<Rings> rings) {
  const std::scoped_lock lock(mutex);
  rings_ = std::move(rings);
  return !rings_ || rings_->journal.store_sites(rows_.concatenated());
}

// The recorder leaks a reference of its own first, so this destroys nothing.
void Sites::abandon_in_child() { rings_.reset(); }

}  // namespace stepscope::record
