#include "watch/holders.hpp"

#include <algorithm>
#include <array>
#include <functional>

namespace stepscope::watch {
namespace {

using format::Holder;
using format::Tally;

constexpr size_t kMostHolders = 5;     // by each measure
constexpr double kLeastGrowth = 10e3;  // bytes
constexpr double kLeastForeignGrowth = 3;
constexpr double kMostOfIt = 0.75;
constexpr double kLargePart = 0.3;
constexpr double kSmallPart = 0.02;  // of the largest holder's

// A holder's parts by one measure, the largest first.
class Ranking {
 public:
  Ranking(const Inventory& inventory, std::function<double(const Holder&)> measure)
      : measure_(std::move(measure)) {
    for (const auto& [name, named] : inventory) {
      if (size_of(&named) > 0) parts_[named.parent].push_back(&named);
    }
    for (auto& [name, parts] : parts_) sort(parts);
  }

  void add_innermost(std::vector<Holder>& holders, bool splits) {
    std::vector<const Named*> found;
    for (const Named* variable : parts_[""]) descend(variable, splits, found);
    sort(found);
    for (size_t index = 0; index < std::min(found.size(), kMostHolders); ++index) {
      Holder holder = found[index]->holder;
      if (size_of(found[index]) < kSmallPart * size_of(found[0]) ||
          std::ranges::count(holders, holder.name, &Holder::name) > 0)
        continue;
      for (const Named* part = found[index];
           splits && part->holder.new_entries == 0 && !parts_[part->holder.name].empty();) {
        part = parts_[part->holder.name].front();
        holder.example = part->holder.name;
      }
      holders.push_back(std::move(holder));
    }
  }

 private:
  [[nodiscard]] double size_of(const Named* named) const { return measure_(named->holder); }

  void sort(std::vector<const Named*>& some) const {
    std::ranges::stable_sort(some, std::greater(), [&](const Named* own) { return size_of(own); });
  }

  // A container that gains entries is the holder itself. `splits` lets a few large parts be.
  void descend(const Named* named, bool splits, std::vector<const Named*>& found) {
    const std::vector<const Named*>& parts = parts_[named->holder.name];
    double all = 0;
    for (const Named* part : parts) all += size_of(part);
    const double least = (splits ? kLargePart : kMostOfIt) * size_of(named);
    if ((named->is_container && named->holder.new_entries > 0) ||
        all < kMostOfIt * size_of(named) || size_of(parts.front()) < least) {
      found.push_back(named);
      return;
    }
    for (const Named* part : parts) descend(part, splits, found);
  }

  std::function<double(const Holder&)> measure_;
  std::map<std::string_view, std::vector<const Named*>> parts_;
};

}  // namespace

std::vector<Holder> largest_holders(const Inventory& now) {
  std::vector<Holder> holders;
  for (const auto bytes : {&Tally::device, &Tally::host})
    Ranking(now, [&](const Holder& own) { return own.size.*bytes; }).add_innermost(holders, false);
  return holders;
}

std::vector<Holder> growing_holders(const Inventory& before, const Inventory& now) {
  Inventory in_both;
  for (auto [name, named] : now) {
    const auto earlier = before.find(name);
    if (earlier == before.end()) continue;
    named.holder.growth = named.holder.size;
    named.holder.growth.add(earlier->second.holder.size, -1);
    named.holder.new_entries = named.holder.entries - earlier->second.holder.entries;
    in_both.emplace(name, std::move(named));
  }
  std::vector<Holder> holders;
  for (const auto part : {&Tally::device, &Tally::host, &Tally::foreign}) {
    const double least = part == &Tally::foreign ? kLeastForeignGrowth : kLeastGrowth;
    Ranking(in_both, [&](const Holder& own) {
      return own.growth.*part >= least ? own.growth.*part : 0;
    }).add_innermost(holders, true);
  }
  return holders;
}

}  // namespace stepscope::watch
