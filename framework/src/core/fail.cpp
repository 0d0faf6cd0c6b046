#include "core/fail.hpp"

#include <numeric>

#include "core/escaped.hpp"

namespace switchyard::detail {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

void throw_formatted(fmt::string_view format, fmt::format_args arguments) {
  throw Error(escaped_controls(fmt::vformat(format, arguments)));
}

void throw_in_context(std::string_view context, const Error& error) {
  const std::string message = escaped_controls(fmt::format("{}: {}", context, error.what()));
  if (dynamic_cast<const ShapeError*>(&error) != nullptr) throw ShapeError(message);
  throw Error(message);
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) {
    if (&word != words.data()) text += separator;
    text += word;
  }
  return text;
}

void fail_unknown(std::string_view kind, std::string_view name,
                  const std::vector<std::string>& known) {
  constexpr std::size_t longest_name = 100;
  name = name.substr(0, longest_name);
  const auto nearest = std::ranges::min_element(
      known, {}, [&](const std::string& word) { return edit_distance(name, word); });
  const bool close = nearest != known.end() && edit_distance(name, *nearest) <= 2;
  fail("unknown {} \"{}\"{}; the choices are {}", kind, name,
       close ? fmt::format(" (did you mean \"{}\"?)", *nearest) : "", join(known));
}

std::size_t position_among(std::string_view kind, std::string_view name,
                           const std::vector<std::string>& known) {
  const auto found = std::ranges::find(known, name);
  if (found == known.end()) fail_unknown(kind, name, known);
  return found - known.begin();
}

}  // namespace switchyard::detail
