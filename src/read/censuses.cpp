#include "read/censuses.hpp"

#include "read/frames.hpp"

namespace stepscope::read {

std::vector<format::Census> censuses_of(const Process& process, std::string_view prefix) {
  std::vector<format::Census> all;
  const format::Properties& properties = process.capture.properties();
  for (auto entry = properties.lower_bound(prefix);
       entry != properties.end() && entry->first.starts_with(prefix); ++entry) {
    std::optional<format::Census> census = format::parse_census(entry->second);
    // A later recording and a forked child inherit the properties.
    if (!census || census->time < process.number("start_ns").value_or(0)) continue;
    for (format::Holder& holder : census->growing)
      holder.where = std::string(short_file(holder.where, process.text("cwd")));
    all.push_back(std::move(*census));
  }
  std::ranges::sort(all, {}, &format::Census::time);
  return all;
}

}  // namespace stepscope::read
