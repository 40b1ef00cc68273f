// A sheet as JSON, reduced to the pixels that are asked for. The viewer's data.js has the shapes.
#pragma once

#include "view/sheet.hpp"

namespace stepscope::view {

std::string describe_sheet(const Sheet& sheet);
std::string describe_rows(const Sheet& sheet, Rows rows);
std::string draw_strip(const Sheet& sheet, Rows rows, size_t pixels);
std::string draw_plots(const Sheet& sheet, Rows rows, size_t pixels,
                       std::span<const size_t> series);

// Where the steps with these numbers are, in a number of pieces that a strip can show.
std::vector<Rows> find_marks(const Sheet& sheet, std::span<const format::Range> numbers);

}  // namespace stepscope::view
