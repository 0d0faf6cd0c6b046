#include "data/cells.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace switchyard::detail {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
  if (result.ec != std::errc() || result.ptr != text.data() + text.size() || !std::isfinite(value))
    return std::nullopt;
  return value;
}

}  // namespace

std::optional<CellNumber> parse_number(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  const std::size_t place = cell.find_first_of(".,");
  if (place == std::string_view::npos) {
    if (const auto value = parse_plain(cell)) return CellNumber{*value};
    const std::string word = lower_case(cell);
    if (word != "true" && word != "false") return std::nullopt;
    return CellNumber{word == "true" ? 1.0 : 0.0};
  }
  const std::optional<double> value = cell[place] == '.'
                                          ? parse_plain(cell)
                                          : parse_plain(std::string(cell).replace(place, 1, "."));
  if (!value) return std::nullopt;
  const std::string_view whole = cell.substr(0, place).substr(cell.starts_with('-') ? 1 : 0);
  const std::string_view rest = cell.substr(place + 1);
  return CellNumber{.value = *value,
                    .mark = cell[place],
                    .may_be_grouped = !whole.empty() && whole.size() <= 3 && whole[0] != '0' &&
                                      rest.size() == 3 && std::ranges::all_of(rest, is_digit)};
}

bool is_grouped_number(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const std::size_t first = cell.find_first_not_of("0123456789");
  if (first == 0 || first > 3) return false;
  for (const std::string_view separator : {",", ".", " ", "'", "\u00A0", "\u202F"}) {
    std::string_view rest = cell.substr(first);
    while (rest.starts_with(separator) && rest.size() >= separator.size() + 3 &&
           std::ranges::all_of(rest.substr(separator.size(), 3), is_digit))
      rest.remove_prefix(separator.size() + 3);
    if (rest.size() < cell.size() - first && (rest.empty() || parse_number(rest))) return true;
  }
  return false;
}

std::string unit_of(std::string_view cell) {
  const std::string plain = narrowed(cell);
  std::string_view rest = plain;
  for (const std::string_view lead : {"(", "-", "\u2212", "$", "€", "£", "¥", "₹", " "}) {
    if (rest.starts_with(lead)) rest.remove_prefix(lead.size());
  }
  const std::size_t end = rest.find_last_of("0123456789") + 1;
  if (end == 0 || !holds_number(rest.substr(0, end))) return {};
  return '0' + std::string(rest.substr(end));
}

bool is_gap(std::string_view cell) {
  constexpr std::array<std::string_view, 7> words{"", "?", "n/a", "nan", "null", "#n/a", "<na>"};
  if (cell.size() > 4 || (!cell.empty() && is_digit(cell.back()))) return false;
  return cell == "NA" || std::ranges::find(words, lower_case(cell)) != words.end();
}

bool marks_missing_value(std::string_view cell) {
  constexpr std::array<std::string_view, 4> words{"-", "inf", "-inf", "none"};
  return is_gap(cell) || (cell.starts_with('#') && cell.ends_with('!')) ||
         std::ranges::find(words, lower_case(cell)) != words.end();
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string narrowed(std::string_view text) {
  std::string narrow;
  for (; !text.empty(); text.remove_prefix(1)) {
    // U+FF01 to U+FF5E stand for "!" to "~".
    const std::string_view letter = text.substr(0, 3);
    const bool is_wide = letter.size() == 3 && letter >= "\uFF01" && letter <= "\uFF5E";
    narrow += is_wide ? static_cast<char>(' ' + ((text[1] & 1) << 6 | (text[2] & 63))) : text[0];
    if (is_wide) text.remove_prefix(2);
  }
  return narrow;
}

std::string name_key(std::string_view name) {
  if (name.size() > 1 && name.starts_with('#')) name.remove_prefix(1);
  std::string key;
  for (const char c : lower_case(name)) {
    if (std::string_view(" _-.\t\r\n").find(c) == std::string_view::npos) {
      key += c;
    } else if (!key.empty() && key.back() != ' ') {
      key += ' ';
    }
  }
  if (key.ends_with(' ')) key.pop_back();
  return key;
}

std::string quoted_cell(std::string_view cell) {
  constexpr std::size_t most_shown = 60;
  return '"' + std::string(cell.substr(0, most_shown)) +
         (cell.size() > most_shown ? "...\"" : "\"");
}

}  // namespace switchyard::detail
