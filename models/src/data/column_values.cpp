#include "data/column_values.hpp"

#include <charconv>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "core/elements.hpp"
#include "data/cells.hpp"
#include "data/reading.hpp"

namespace switchyard::detail {
namespace {

// For columns that show none: the decimal mark, or 0 if nothing tells whether 1,234 is above 1 or
// 1000.
char common_mark(const TableData& table, std::span<const Source> asked) {
  const auto is_shown = [&](char mark) {
    return std::ranges::count(table.columns, mark, &TableData::Column::mark) > 0;
  };
  const bool has_points = is_shown('.'), has_commas = is_shown(',');
  if (has_points && has_commas) return table.fallback_mark;
  if (!has_points && !has_commas && table.fallback_mark != 0) return table.fallback_mark;
  // Semicolons come from places where a point may separate thousands. Only a column that is read
  // can overrule that, since another may hold dates or versions.
  const bool is_usual = table.layout.dialect.delimiter == ';' ? has_commas : !has_commas;
  const auto shows_it = [&](const Source& one) { return table.columns[one.place].mark != 0; };
  if (!is_usual && std::ranges::none_of(asked, shows_it)) return table.fallback_mark;
  return has_commas ? ',' : '.';
}

class ValueReader {
 public:
  ValueReader(const TableData& table, const Source& source, char common_mark)
      : cells(table, source.place), labels_(source.labels), is_given_(table.options.decimal) {
    const char own_mark = table.columns[source.place].mark;
    mark_ = table.options.decimal.value_or(own_mark != 0 ? own_mark : common_mark);
    for (const std::string& label : labels_) {
      if (!index_of_.emplace(label, std::ssize(index_of_)).second)
        fail("the label {} is listed twice", quoted_cell(label));
    }
    index_of_.erase("");
  }

  bool is_at_gap() const { return is_gap(cells.text()) && !index_of_.contains(cells.text()); }

  template <class T>
  T element() const {
    using Limits = std::numeric_limits<T>;
    const double value = labels_.empty() ? number() : index();
    if (std::same_as<T, std::int64_t> && labels_.empty()) {
      // A double would round the longest of them.
      const std::string_view cell = cells.text();
      std::int64_t whole = 0;
      const auto result = std::from_chars(cell.data(), cell.data() + cell.size(), whole);
      if (result.ec == std::errc() && result.ptr == cell.data() + cell.size())
        return static_cast<T>(whole);
    }
    const bool is_whole = value == std::trunc(value) && std::abs(value) < 0x1p53;
    if (value < static_cast<double>(Limits::lowest()) ||
        value > static_cast<double>(Limits::max()) || (std::integral<T> && !is_whole))
      cells.refuse(fmt::format("is not a valid {}", dtype_of<T>));
    return static_cast<T>(value);
  }

  Cells cells;

 private:
  double number() const {
    const std::string_view cell = cells.text();
    const std::optional<CellNumber> number = parse_number(cell);
    if (number && (number->mark == 0 || number->mark == mark_)) return number->value;
    const bool is_open = mark_ == 0 || (!is_given_ && number && number->may_be_grouped);
    cells.refuse(number && is_open ? "may have a decimal mark or a thousands separator; set "
                                     "the decimal option, or remove the separators"
                 : is_grouped_number(cell) ? "has thousands separators; remove them"
                 : number ? fmt::format("does not have the column's decimal mark, \"{}\"", mark_)
                          : "is not a finite number");
  }

  double index() const {
    const auto found = index_of_.find(cells.text());
    if (found == index_of_.end())
      cells.refuse("is not one of the labels " +
                   quoted_cell(join({labels_.begin(), labels_.end()})));
    return static_cast<double>(found->second);
  }

  std::span<const std::string> labels_;
  std::unordered_map<std::string_view, Index> index_of_;
  bool is_given_;  // The decimal mark.
  char mark_;
};

}  // namespace

Array read_values(const TableData& table, std::span<const Source> sources, DType dtype,
                  const OnGap& on_gap) {
  const char mark = common_mark(table, sources);
  std::vector<ValueReader> readers;
  readers.reserve(sources.size());
  for (const Source& source : sources) readers.emplace_back(table, source, mark);
  Array array = in_context(table.source, [&] {
    return Array::zeros({table.rows, sources.size()}, dtype);
  });
  visit_dtype(dtype, [&]<class T>(T) {
    T* next = array.mutable_values<T>().data();
    for (Index row = 0; row < table.rows; ++row) {
      for (std::size_t i = 0; i < readers.size(); ++i, ++next) {
        readers[i].cells.advance();
        if (on_gap && readers[i].is_at_gap()) {
          on_gap(readers[i].cells, i);
        } else {
          *next = readers[i].element<T>();
        }
      }
    }
  });
  return array;
}

Array read_texts(const TableData& table, std::span<const Index> places) {
  const Index count = table.rows * std::ssize(places);
  Index longest = 0;
  for (const Index place : places) {
    for (Cells cells(table, place); cells.advance();)
      longest = std::max(longest, std::ssize(cells.text()));
  }
  unpacked_limit(table.options.limits)
      .check(fmt::format("{}: an array of {} texts, padded to the longest,", table.source, count),
             count * longest);
  std::vector<std::string> texts(count);
  for (std::size_t i = 0; i < places.size(); ++i) {
    for (Cells cells(table, places[i]); cells.advance();)
      texts[cells.row() * places.size() + i] = cells.text();
  }
  return in_context(table.source, [&] { return Array::from(texts, {table.rows, places.size()}); });
}

// Two spellings of one label would silently make two classes.
std::vector<std::string> distinct_labels(const TableData& table, Index place) {
  std::map<std::string, std::string_view> by_key;
  for (Cells cells(table, place); cells.advance();) {
    if (is_gap(cells.text())) continue;
    std::string key = lower_case(narrowed(cells.text()));
    if (key.ends_with('.')) key.pop_back();
    const std::string_view first = by_key.try_emplace(std::move(key), cells.text()).first->second;
    if (first != cells.text()) {
      cells.refuse(fmt::format("is nearly the label {}", quoted_cell(first)),
                   "spell them alike, or list the labels");
    }
  }
  std::vector<std::string> names;
  names.reserve(by_key.size());
  for (const auto& [key, name] : by_key) names.emplace_back(name);
  std::ranges::sort(names);
  return names;
}

bool is_mostly_text(const TableData& table, Index place) {
  Index balance = 0;
  for (Cells cells(table, place); cells.advance();) {
    if (!marks_missing_value(cells.text())) balance += holds_number(cells.text()) ? -1 : 1;
  }
  return balance > 0;
}

bool has_number(const TableData& table, Index place) {
  for (Cells cells(table, place); cells.advance();) {
    if (holds_number(cells.text())) return true;
  }
  return false;
}

}  // namespace switchyard::detail
