#include "data/table_data.hpp"

#include <set>

#include "core/fail.hpp"
#include "data/cells.hpp"

namespace switchyard::detail {

Index TableData::place_of(std::string_view name) const {
  const auto found = columns_by_key.find(name_key(name));
  if (found == columns_by_key.end())
    in_context(source, [&] { fail_unknown("column", name, layout.names); });
  const std::vector<Index>& alike = found->second;
  if (alike.size() == 1) return alike[0];
  const auto is_exact = [&](Index i) { return layout.names[i] == name; };
  require(std::ranges::count_if(alike, is_exact) == 1, "{}: columns {} and {} are both named {}",
          source, alike[0] + 1, alike[1] + 1, quoted_cell(name));
  return *std::ranges::find_if(alike, is_exact);
}

std::optional<std::string> TableData::find(std::string_view name) const {
  if (!columns_by_key.contains(name_key(name))) return std::nullopt;
  return layout.names[place_of(name)];
}

std::vector<std::string> TableData::names_except(const std::vector<std::string>& left_out) const {
  std::set<Index> places;
  if (layout.has_row_names) places.insert(0);
  for (const std::string& name : left_out) places.insert(place_of(name));
  std::vector<std::string> names;
  for (Index i = 0; i < std::ssize(columns); ++i) {
    if (!places.contains(i)) names.push_back(layout.names[i]);
  }
  return names;
}

Index TableData::line_of(Index row) const {
  Index line = 0;
  for (Index passed = 0; passed <= row; ++line) passed += starts_row[line] ? 1 : 0;
  return line - 1;
}

Cells::Cells(const TableData& table, Index column)
    : table_(&table), column_(column), next_(table.cells.data() + table.columns[column].start) {
  const TableData::Column& own = table.columns[column];
  require(own.short_line == 0,
          "{}: line {}, column {}: the row has {} cell(s), but the table has {} column(s)",
          table.source, own.short_line, column + 1, own.short_cells, table.columns.size());
}

void Cells::refuse(std::string_view problem, std::string_view advice) const {
  const std::string number = std::to_string(column_ + 1);
  const std::string& name = table_->layout.names[column_];
  fail("{}: line {}, column {}{}: {}{}{}", table_->source, table_->line_of(row_), number,
       name == number ? "" : " (" + quoted_cell(name) + ")",
       text_.empty() ? "the cell is empty" : fmt::format("{} {}", quoted_cell(text_), problem),
       advice.empty() ? "" : "; ", advice);
}

}  // namespace switchyard::detail
