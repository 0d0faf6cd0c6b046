// From a table's cells to arrays.
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "core/elements.hpp"
#include "data/cells.hpp"
#include "data/table_data.hpp"

namespace switchyard {
namespace {

using namespace detail;
using Record = Records::Record;

Index place_of(const TableData& table, std::string_view name) {
  const auto found = table.columns_by_key.find(name_key(name));
  if (found == table.columns_by_key.end())
    in_context(table.source, [&] { fail_unknown("column", name, table.names); });
  const std::vector<Index>& alike = found->second;
  if (alike.size() == 1) return alike[0];
  const auto is_exact = [&](Index i) { return table.names[i] == name; };
  require(std::ranges::count_if(alike, is_exact) == 1, "{}: columns {} and {} are both named {}",
          table.source, alike[0] + 1, alike[1] + 1, quoted_cell(name));
  return *std::ranges::find_if(alike, is_exact);
}

[[noreturn]] void refuse_cell(const TableData& table, const Record& row, Index column,
                              std::string_view problem) {
  const std::string_view cell = table.records.cell(row, column);
  const std::string number = std::to_string(column + 1);
  const std::string& name = table.names[column];
  fail("{}: line {}, column {}{}: {}", table.source, row.line, number,
       name == number ? "" : " (" + quoted_cell(name) + ")",
       cell.empty() ? "the cell is empty" : fmt::format("{} {}", quoted_cell(cell), problem));
}

// For each column, its decimal mark, or 0 if nothing shows whether 1,234 is above 1 or 1000.
std::string decimal_marks(const TableData& table, const std::vector<Index>& asked) {
  std::string marks(table.names.size(), table.decimal.value_or(0));
  for (const Record& row : table.rows()) {
    for (Index column = 0; column < row.filled; ++column) {
      if (marks[column] != 0) continue;
      const std::string_view cell = table.records.cell(row, column);
      if (cell.find_first_of(".,") == std::string_view::npos) continue;
      const auto number = parse_number(cell);
      if (number && !number->may_be_grouped) marks[column] = number->mark;
    }
  }
  const bool has_points = marks.find('.') != std::string::npos;
  const bool has_commas = marks.find(',') != std::string::npos;
  if (has_points && has_commas) return marks;
  // Semicolons come from places where a point may separate thousands. Only a column that is read
  // can overrule that, since another may hold dates or versions.
  const char shown = has_commas ? ',' : has_points ? '.' : '\0';
  const bool is_usual = table.delimiter == ';' ? has_commas : !has_commas;
  if (is_usual || std::ranges::any_of(asked, [&](Index i) { return marks[i] != 0; }))
    std::ranges::replace(marks, '\0', shown != 0 ? shown : '.');
  return marks;
}

double number_at(const TableData& table, const Record& row, Index column, char mark) {
  const std::string_view cell = table.records.cell(row, column);
  const std::optional<CellNumber> number = parse_number(cell);
  if (number && (number->mark == 0 || number->mark == mark)) return number->value;
  const bool is_open = mark == 0 || (!table.decimal && number && number->may_be_grouped);
  refuse_cell(table, row, column,
              number && is_open         ? "may have a decimal mark or a thousands separator; set "
                                          "the decimal option, or remove the separators"
              : is_grouped_number(cell) ? "has thousands separators; remove them"
              : number ? fmt::format("does not have the column's decimal mark, \"{}\"", mark)
                       : "is not a finite number");
}

template <class T>
T element_from(const TableData& table, const Record& row, Index column, char mark) {
  using Limits = std::numeric_limits<T>;
  const double value = number_at(table, row, column, mark);
  if constexpr (std::same_as<T, std::int64_t>) {
    // A double would round the longest of them.
    const std::string_view cell = table.records.cell(row, column);
    T whole = 0;
    const auto result = std::from_chars(cell.data(), cell.data() + cell.size(), whole);
    if (result.ec == std::errc() && result.ptr == cell.data() + cell.size()) return whole;
  }
  const bool is_whole = value == std::trunc(value) && std::abs(value) < 0x1p53;
  if (value < static_cast<double>(Limits::lowest()) || value > static_cast<double>(Limits::max()) ||
      (std::integral<T> && !is_whole))
    refuse_cell(table, row, column, fmt::format("is not a valid {}", dtype_of<T>));
  return static_cast<T>(value);
}

// Two spellings of one label would silently make two classes.
std::vector<std::string> distinct_labels(const TableData& table, Index column) {
  std::map<std::string, std::string_view> by_key;
  for (const Record& row : table.rows()) {
    const std::string_view cell = table.records.cell(row, column);
    std::string key = lower_case(cell);
    if (marks_missing_value(cell) && key != "none")
      refuse_cell(table, row, column, "marks a missing value; if it is a label, list the labels");
    if (key.ends_with('.')) key.pop_back();
    const std::string_view first = by_key.emplace(std::move(key), cell).first->second;
    if (first != cell) {
      refuse_cell(table, row, column,
                  fmt::format("is nearly the label {}; spell them alike, or list the labels",
                              quoted_cell(first)));
    }
  }
  std::vector<std::string> names;
  for (const auto& [key, name] : by_key) names.emplace_back(name);
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::int64_t Table::rows() const { return std::ssize(data_->rows()); }

const std::vector<std::string>& Table::columns() const { return data_->names; }

std::vector<std::string> Table::columns_except(const std::vector<std::string>& left_out) const {
  std::set<Index> places;
  if (data_->has_row_names) places.insert(0);
  for (const std::string& name : left_out) places.insert(place_of(*data_, name));
  std::vector<std::string> names;
  for (Index i = 0; i < std::ssize(columns()); ++i) {
    if (!places.contains(i)) names.push_back(columns()[i]);
  }
  return names;
}

std::optional<std::string> Table::find_column(std::string_view column) const {
  if (!data_->columns_by_key.contains(name_key(column))) return std::nullopt;
  return data_->names[place_of(*data_, column)];
}

bool Table::is_text(std::string_view column) const {
  const Index place = place_of(*data_, column);
  Index balance = 0;
  for (const Record& row : data_->rows()) {
    const std::string_view cell = data_->records.cell(row, place);
    if (!marks_missing_value(cell))
      balance += parse_number(cell) || is_grouped_number(cell) ? -1 : 1;
  }
  return balance > 0;
}

Array Table::numbers(const std::vector<std::string>& columns, DType dtype) const {
  std::vector<Index> places;
  for (const std::string& name : columns) places.push_back(place_of(*data_, name));
  const std::string marks = decimal_marks(*data_, places);
  Array array = Array::zeros({rows(), places.size()}, dtype);
  visit_dtype(dtype, [&]<class T>(T) {
    T* next = array.mutable_values<T>().data();
    for (const Record& row : data_->rows()) {
      for (const Index place : places) *next++ = element_from<T>(*data_, row, place, marks[place]);
    }
  });
  return array;
}

Array Table::texts(const std::vector<std::string>& columns) const {
  std::vector<Index> places;
  for (const std::string& name : columns) places.push_back(place_of(*data_, name));
  std::vector<std::string> cells;
  for (const Record& row : data_->rows()) {
    for (const Index place : places) cells.emplace_back(data_->records.cell(row, place));
  }
  return Array::from(cells, {rows(), places.size()});
}

Labels Table::labels(std::string_view column, std::vector<std::string> names) const {
  const Index place = place_of(*data_, column);
  if (names.empty()) names = distinct_labels(*data_, place);
  std::map<std::string_view, int> index_of;
  for (const std::string& name : names) {
    require(index_of.emplace(name, static_cast<int>(index_of.size())).second,
            "the label {} is listed twice", quoted_cell(name));
  }
  Array indices = Array::zeros({rows()}, int32);
  int* next = indices.mutable_values<int>().data();
  for (const Record& row : data_->rows()) {
    const auto found = index_of.find(data_->records.cell(row, place));
    if (found == index_of.end() || found->first.empty())
      refuse_cell(*data_, row, place, "is not one of the labels " + quoted_cell(join(names)));
    *next++ = found->second;
  }
  return {indices, std::move(names)};
}

}  // namespace switchyard
