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
inline bool holds_number(std::string_view cell) {
  return parse_number(cell) || is_grouped_number(cell);
}
// For a number that is dressed up, as "$900", "(1.5)" or "12 kg": "0" and what follows the number.
// Empty for any other cell, and so for one that starts with a letter.
std::string unit_of(std::string_view cell);
// Empty, "NA", "?", "NaN" and their kin, which can only mean that there is no value.
bool is_gap(std::string_view cell);
// Also what may mean that, such as "-", "none" or a spreadsheet's error.
bool marks_missing_value(std::string_view cell);

// Of ASCII letters only.
std::string lower_case(std::string_view text);
// With ASCII in place of its full-width forms.
std::string narrowed(std::string_view text);
// What the spellings of one name share: letter case, what stands between words and a leading "#" do
// not count.
std::string name_key(std::string_view name);
// In quotes and shortened, for messages.
std::string quoted_cell(std::string_view cell);

}  // namespace switchyard::detail
