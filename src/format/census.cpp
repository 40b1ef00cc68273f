#include "format/census.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace stepscope::format {
namespace {

// The order of a line's fields, for both directions.
void visit_head(auto& census, auto& visit) {
  visit(census.number, census.time, census.duration, census.complete, census.uncollected);
}

void visit_holder(auto& holder, auto& visit) {
  visit(holder.name, holder.type, holder.shape, holder.example, holder.where, holder.entries,
        holder.most_entries, holder.new_entries);
  for (auto* tally : {&holder.size, &holder.growth})
    visit(tally->host, tally->device, tally->arrays, tally->graph_nodes, tally->foreign);
}

struct FieldWriter {
  void operator()(const auto&... fields) { (put(fields), ...); }

  void put(std::string field) {
    std::ranges::replace_if(field, [](char c) { return c == '\t' || c == '\n'; }, ' ');
    text += '\t' + field;
  }
  void put(double field) { put(int64_t{std::llround(field)}); }
  void put(std::integral auto field) { put(std::to_string(field)); }

  std::string text;
};

std::string_view cut_at(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(first.size() + 1, text.size()));
  return first;
}

struct FieldReader {
  void operator()(auto&... fields) { (take(fields), ...); }

  void take(std::string& field) { field = cut_at(rest, '\t'); }
  template <class Number>
  void take(Number& field) {
    const std::string_view digits = cut_at(rest, '\t');
    int64_t whole = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), whole);
    field = static_cast<Number>(whole);
  }

  std::string_view rest;
};

}  // namespace

void Tally::add(const Tally& more, double times) {
  for (const auto part :
       {&Tally::host, &Tally::device, &Tally::arrays, &Tally::graph_nodes, &Tally::foreign})
    this->*part += times * more.*part;
}

std::string spell_census(const Census& census) {
  FieldWriter out{"census"};
  visit_head(census, out);
  for (const auto& [name, count] : census.steps) {
    out.text += "\nsteps";
    out(name, count);
  }
  for (const auto* holders : {&census.growing, &census.largest}) {
    for (const Holder& holder : *holders) {
      out.text += holders == &census.growing ? "\ngrowing" : "\nlargest";
      visit_holder(holder, out);
    }
  }
  return out.text;
}

std::optional<Census> parse_census(std::string_view text) {
  if (!text.starts_with("census\t")) return std::nullopt;
  Census census;
  while (!text.empty()) {
    FieldReader in{cut_at(text, '\n')};
    const std::string_view kind = cut_at(in.rest, '\t');
    if (kind == "census") visit_head(census, in);
    if (kind == "steps") in(census.steps[std::string(cut_at(in.rest, '\t'))]);
    if (kind == "growing") visit_holder(census.growing.emplace_back(), in);
    if (kind == "largest") visit_holder(census.largest.emplace_back(), in);
  }
  return census;
}

}  // namespace stepscope::format
