#include "record/rings.hpp"

#include <cstring>
#include <ranges>

#include "os/thread.hpp"

namespace stepscope::record {
namespace {

constexpr size_t kGrowthPages = 64;

uint64_t new_top(uint64_t old_top, uint32_t page_plus_one) {
  return (((old_top >> 32) + 1) << 32) | page_plus_one;
}

}  // namespace

Rings::Rings(const Journal::Plan& plan, const Clock& clock, size_t buffer_pages, int64_t started)
    : journal(plan),
      clock(clock),
      started(started),
      below_(plan.max_pages),
      buffer_pages_(buffer_pages) {
  add_pages(plan.first_pages);
}

void Rings::add_pages(size_t count) {
  for (size_t left = count; left > 0; --left) give_back(static_cast<uint32_t>(pages_ + left - 1));
  pages_ += count;
}

void Rings::give_back(uint32_t page) {
  uint64_t top = top_.load();
  do {
    below_[page].store(static_cast<uint32_t>(top), std::memory_order_relaxed);
  } while (!top_.compare_exchange_weak(top, new_top(top, page + 1)));
}

std::optional<uint32_t> Rings::pop() {
  for (uint64_t top = top_.load(); static_cast<uint32_t>(top) != 0;) {
    const uint32_t page = static_cast<uint32_t>(top) - 1;
    const uint32_t below = below_[page].load(std::memory_order_relaxed);
    if (top_.compare_exchange_weak(top, new_top(top, below))) return page;
  }
  return std::nullopt;
}

bool Rings::grow() {
  if (exhausted_.load(std::memory_order_relaxed)) return false;
  const std::scoped_lock lock(mutex_);
  if (static_cast<uint32_t>(top_.load()) != 0) return true;
  if (pages_ + kGrowthPages <= buffer_pages_ + lanes_ &&
      journal.reserve_pages(pages_, kGrowthPages)) {
    add_pages(kGrowthPages);
    return true;
  }
  exhausted_ = true;
  taken_ = kWakeAfterPages;
  wakeup.ring();
  return false;
}

std::optional<uint32_t> Rings::take_page() {
  std::optional<uint32_t> page = pop();
  while (!page && grow()) page = pop();
  if (page && taken_.fetch_add(1, std::memory_order_relaxed) + 1 == kWakeAfterPages) wakeup.ring();
  return page;
}

journal::Lane* Rings::open_lane(uint64_t thread) {
  const std::optional<uint32_t> page = take_page();
  if (!page) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (free_lanes_.empty()) {
    if (!journal.reserve_lanes(lanes_ + 1)) {
      give_back(*page);
      return nullptr;
    }
    free_lanes_.push_back(lanes_++);
    journal.header().lanes = lanes_;
  }
  journal::Lane& lane = journal.view().lane(free_lanes_.back());
  free_lanes_.pop_back();
  lane.tid = static_cast<uint64_t>(os::thread_id());
  lane.first_page = *page;
  lane.exited = 0;
  lane.thread = thread;
  return &lane;
}

void Rings::recycle(std::span<const uint32_t> pages, std::span<const uint32_t> lanes) {
  // Backwards, so that they are taken in the same order again, which prefetchers can follow.
  for (const uint32_t page : pages | std::views::reverse) {
    std::memset(static_cast<void*>(journal.view().page(page)), 0, journal::kPageSize);
    give_back(page);
  }
  const std::scoped_lock lock(mutex_);
  free_lanes_.insert(free_lanes_.end(), lanes.begin(), lanes.end());
  exhausted_ = false;
}

}  // namespace stepscope::record
