#pragma once
// What the text of one cell means.

#include <optional>
#include <string>
#include <string_view>

namespace switchyard::detail {

struct CellNumber {
  double value = 0;
  char mark = 0;  // The point or comma that was taken for the decimal mark, if any.
  // Whether the mark could also separate thousands, as in 1,234.
  bool may_be_grouped = false;
};

// A finite number with either decimal mark, or true or false.
std::optional<CellNumber> parse_number(std::string_view cell);
// Whether it is a number that has separators between thousands.
bool is_grouped_number(std::string_view cell);
// Empty, "n/a", "NaN", a spreadsheet's error and the like.
bool marks_missing_value(std::string_view cell);

// Of ASCII letters only.
std::string lower_case(std::string_view text);
// What the spellings of one name share: letter case and the gaps between words do not count.
std::string name_key(std::string_view name);
// In quotes, on one line and shortened, for messages.
std::string quoted_cell(std::string_view cell);

}  // namespace switchyard::detail
