#pragma once

#include <memory>
#include <mutex>

#include "format/records.hpp"
#include "format/row_set.hpp"
#include "record/rings.hpp"

namespace stepscope::record {

// The scopes that can begin by number. Numbers last as long as the process, because callers keep
// them; each recording's journal gets a copy before any is used.
class Sites {
 public:
  // 0 if there is no room.
  uint32_t add(const format::Site& site);

  // As journal::write_site() spells it; empty if there is no such site.
  std::string row(uint32_t site);

  // Null when the recording ends. False if the journal has no room for them.
  bool copy_to(std::shared_ptr<Rings> rings);

  std::mutex mutex;  // held across a fork
  void abandon_in_child();

 private:
  format::RowSet rows_;
  format::ByteWriter scratch_;
  std::shared_ptr<Rings> rings_;
};

}  // namespace stepscope::record
