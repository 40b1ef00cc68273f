#pragma once

#include "record/producer.hpp"

namespace stepscope::record {

// For a thread of ours, which writes into one recording only, also while that is being stopped.
class SideProducer {
 public:
  SideProducer(std::shared_ptr<Rings> rings, std::string_view name) {
    producer_.set_name(name);
    producer_.attach(std::move(rings));
  }

  Producer* operator->() { return &producer_; }

 private:
  Cursor cursor_;
  Producer producer_{cursor_};
};

}  // namespace stepscope::record
