#include "data/layout.hpp"

#include <map>
#include <set>

#include "core/fail.hpp"
#include "data/cells.hpp"

namespace switchyard::detail {
namespace {

using RecordSpan = std::span<const Record>;

// The first records that are not empty, by which the layout is judged.
struct Sample {
  Sample(const Bytes& text, const Dialect& dialect) {
    constexpr std::size_t fewest = 8, most = 200, most_bytes = 1 << 21;
    std::size_t bytes = 0;
    bad_line = scan_records(text, dialect, [&](const Record& record) {
      if (record.filled == 0) return true;
      records.push_back(record);
      bytes += record.characters.size() + record.ends.size() * sizeof(record.ends[0]);
      return records.size() < (bytes < most_bytes ? most : fewest);
    });
  }

  std::vector<Record> records;
  Index bad_line = 0;
};

// On a tie the wider wins, since titles are narrow.
template <class Width>
Index usual_width(RecordSpan records, Width width) {
  std::map<Index, Index> counts;
  for (const Record& record : records) ++counts[std::invoke(width, record)];
  Index usual = 0, most = 0;
  for (const auto& [size, count] : counts) {
    if (count >= most) std::tie(usual, most) = std::pair(size, count);
  }
  return usual;
}

// As numpy.savetxt writes them. Elsewhere a space may stand between words or thousands.
bool has_spaced_numbers(const Bytes& text, Dialect dialect) {
  dialect.delimiter = ' ';
  const std::vector<Record> words = Sample(text, dialect).records;
  if (words.empty() || words.back().filled < 2) return false;
  for (Index column = 0; column < words.back().filled; ++column) {
    if (!parse_number(words.back().cell(column))) return false;
  }
  dialect.delimiter = '\t';
  return std::ranges::any_of(Sample(text, dialect).records, [&](const Record& line) {
    const std::string_view cell = line.cell(0);
    return cell.find(' ') != std::string_view::npos && !is_grouped_number(cell) &&
           parse_number(cell.substr(0, cell.find(' ')));
  });
}

// The one that cuts the most lines alike. Commas come late, since they may be decimal marks. A
// wrong one cuts through quotes, so lines with bare ones only break a tie.
char find_delimiter(const Bytes& text, Dialect dialect) {
  dialect.enough_bytes = 1 << 20;  // A wrong one may find no end to a cell.
  char best = ',';
  std::pair<Index, Index> most_alike;
  for (const char candidate : {'\t', ';', ',', '|'}) {
    dialect.delimiter = candidate;
    const std::vector<Record> records = Sample(text, dialect).records;
    const Index width = usual_width(records, &Record::cells);
    std::pair<Index, Index> alike;
    for (const Record& record : records) {
      if (record.cells() == width) ++(record.has_bare_quote ? alike.second : alike.first);
    }
    if (width < 2 || alike <= most_alike) continue;
    best = candidate;
    most_alike = alike;
  }
  return most_alike.first + most_alike.second == 0 && has_spaced_numbers(text, dialect) ? ' '
                                                                                        : best;
}

// The first cell may be empty, as above the index that pandas writes.
bool fills_table(const Record& record, Index width) {
  for (Index column = width > 1 ? 1 : 0; column < width; ++column) {
    if (record.cell(column).empty()) return false;
  }
  return true;
}

// Whether it starts 0, 1, 2, which is how pandas names columns that have no names.
bool counts_columns(const Record& record) {
  const Index start = record.cell(0).empty() ? 1 : 0;
  Index count = 0;
  while (record.cell(start + count) == std::to_string(count)) ++count;
  return count >= 2 && start + count + 1 >= record.filled &&
         !parse_number(record.cell(start + count));
}

// Whether whole numbers rise evenly, as years do, above rows that all have fractions.
bool is_series(const Record& first, RecordSpan below) {
  const auto whole_numbers = [&](const Record& record) {
    std::vector<double> values;
    for (Index column = 0; column < record.filled; ++column) {
      const auto number = parse_number(record.cell(column));
      if (number && number->mark != 0) return std::vector<double>();
      if (number) values.push_back(number->value);
    }
    return values;
  };
  const std::vector<double> values = whole_numbers(first);
  if (values.size() < 3 || values[1] <= values[0] || below.empty()) return false;
  for (std::size_t i = 2; i < values.size(); ++i) {
    if (values[i] - values[i - 1] != values[1] - values[0]) return false;
  }
  return std::ranges::all_of(below, [&](const Record& row) { return whole_numbers(row).empty(); });
}

// What the first of some records looks like.
struct Look {
  enum Kind : std::uint8_t { names, values, both, neither } kind;
  Index column = 0;  // One that looks like a name.
};

// A header has text above numbers. A row of data has numbers there, and labels that occur again.
Look look_of(RecordSpan table) {
  const Record& first = table[0];
  if (counts_columns(first)) return {first.cell(0).empty() ? Look::names : Look::both};
  const RecordSpan below = table.subspan(1);
  std::optional<Index> as_name;
  bool has_value = false;
  for (Index column = first.filled - 1; column >= 0; --column) {
    const std::string_view cell = first.cell(column);
    Index numbers = 0, filled = 0;
    bool occurs_again = false;
    for (const Record& record : below) {
      const std::string_view other = record.cell(column);
      numbers += holds_number(other) ? 1 : 0;
      filled += marks_missing_value(other) ? 0 : 1;
      occurs_again = occurs_again || other == cell;
    }
    const bool is_numeric = numbers > 0 && 2 * numbers >= filled;
    if (holds_number(cell)) {
      has_value = true;
    } else if (!marks_missing_value(cell)) {
      if (is_numeric || below.empty()) as_name = column;
      if (!is_numeric && occurs_again) has_value = true;
    }
  }
  if ((as_name && has_value) || is_series(first, below)) return {Look::both, as_name.value_or(0)};
  return {as_name ? Look::names : has_value ? Look::values : Look::neither};
}

// A number may as well be meant as the place of a column.
bool names_any(const Record& record, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    const std::string key = name_key(name);
    for (Index column = 0; column < record.filled && !holds_number(name); ++column) {
      if (name_key(record.cell(column)) == key) return true;
    }
    return false;
  });
}

bool has_header(RecordSpan table, const Precedent& precedent) {
  const Record& first = table[0];
  const Look look = look_of(table);
  std::set<std::string> keys;
  for (const std::string& name : precedent.earlier_names) keys.insert(name_key(name));
  Index known = 0;
  for (Index column = 0; column < first.filled; ++column)
    known += keys.contains(name_key(first.cell(column))) ? 1 : 0;
  const bool is_unlike = precedent.has_earlier_file && known == 0;
  // A lone row has nothing to be compared with, and a header alone would be no table.
  if (is_unlike && table.size() == 1) return false;
  if (look.kind == Look::names || look.kind == Look::values) return look.kind == Look::names;
  if (2 * known > first.filled || names_any(first, precedent.asked_names)) return true;
  if (is_unlike && keys.empty() && look.kind == Look::neither) return false;
  fail(
      "line {}, column {}: cannot tell whether {} is a column's name or a value; set the header "
      "option",
      first.line, look.column + 1, quoted_cell(first.cell(look.column)));
}

Index count_filled_cells(const Record& record) {
  Index count = 0;
  for (Index column = 0; column < record.filled; ++column)
    count += record.cell(column).empty() ? 0 : 1;
  return count;
}

// How many records are titles: those above the first that fills the table. But if that is no
// header, one as wide above it has only left some cells empty.
std::size_t count_titles(RecordSpan all, Index width, bool must_have_header) {
  const auto full = static_cast<std::size_t>(
      std::ranges::find_if(all, [&](const Record& one) { return fills_table(one, width); }) -
      all.begin());
  if (full == 0 || full == all.size()) return 0;
  const Look::Kind below = look_of(all.subspan(full)).kind;
  if (below == Look::names || below == Look::both) return full;
  std::size_t top = 0;
  while (top < full && (all[top].cells() < width || count_filled_cells(all[top]) < 2)) ++top;
  if (!must_have_header) return top;
  const bool is_clear =
      top < full ? below == Look::values : below != Look::values || all[full - 1].cells() < width;
  require(is_clear,
          "cannot tell whether line {} is a title or the header; set the option to skip lines",
          all[std::min(top, full - 1)].line);
  return top;
}

// numpy.savetxt puts "# " before its header.
void drop_comment_mark(std::vector<std::string>& names) {
  if (names[0].starts_with("# ") && std::ranges::count(names, names[0].substr(2)) == 0)
    names[0].erase(0, 2);
}

}  // namespace

Layout find_layout(const Bytes& text, const CsvOptions& options, const Precedent& precedent) {
  Layout layout{{',', options.skip_lines.value_or(0), options.limits.max_columns}};
  layout.dialect.delimiter =
      options.delimiter ? *options.delimiter : find_delimiter(text, layout.dialect);
  const Sample sample(text, layout.dialect);
  check_quotes(sample.bad_line);
  const RecordSpan all = sample.records;
  require(!all.empty(), "is empty");
  const Index usual = usual_width(all, &Record::filled);
  const RecordSpan table =
      all.subspan(options.skip_lines ? 0 : count_titles(all, usual, options.header == true));
  const Record& top = table[0];

  const bool is_named = options.header ? *options.header : has_header(table, precedent);
  // With no header below it, a short first line may as well be a damaged row or header.
  require(is_named || table.size() == all.size(),
          "line {} does not fill the {} columns of the lines below it; if it is a title or a "
          "header, set the option to skip lines; if commas are decimal marks, set the delimiter",
          all[0].line, usual);
  // Empty cells at the end of the first line are columns if a row has something there.
  Index width = is_named ? top.filled : std::max(usual, top.filled);
  for (const Record& row : table) {
    if (row.cells() == top.cells()) width = std::max(width, row.filled);
  }

  layout.first_line = top.line + (is_named ? 1 : 0);
  layout.has_row_names = is_named && top.cell(0).empty();
  for (Index column = 0; column < width; ++column) {
    std::string_view name = is_named ? top.cell(column) : "";
    if (column == 0 && layout.has_row_names) name = "(index)";
    layout.names.push_back(name.empty() ? std::to_string(column + 1) : std::string(name));
  }
  drop_comment_mark(layout.names);
  return layout;
}

}  // namespace switchyard::detail
