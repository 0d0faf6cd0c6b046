// Finds the table in a CSV file: its delimiter, where it starts and whether it has a header.
#include <cmath>
#include <istream>
#include <iterator>
#include <limits>
#include <map>

#include "core/access.hpp"
#include "data/cells.hpp"
#include "data/table_data.hpp"
#include "io/files.hpp"

namespace switchyard {
namespace {

using namespace detail;
using Record = Records::Record;
using RecordSpan = std::span<const Record>;

// How many records the layout is judged by.
constexpr std::size_t sample_size = 200;

RecordSpan sample_of(RecordSpan records) {
  return records.first(std::min(records.size(), sample_size));
}

struct UsualWidth {
  Index width = 0;
  Index records = 0;
};

// On a tie the wider wins, since titles are narrow.
UsualWidth usual_width(RecordSpan records, Index Record::*width) {
  std::map<Index, Index> counts;
  for (const Record& record : sample_of(records)) ++counts[record.*width];
  UsualWidth usual;
  for (const auto& [size, count] : counts) {
    if (count >= usual.records) usual = {size, count};
  }
  return usual;
}

// As numpy.savetxt writes them. Elsewhere a space may stand between words or thousands.
bool has_spaced_numbers(std::string_view text, Index skipped_lines) {
  const Records lines(text, '\t', skipped_lines, sample_size);
  const Records words(text, ' ', skipped_lines, sample_size);
  if (words.all().empty() || words.all().back().filled < 2) return false;
  for (Index column = 0; column < words.all().back().filled; ++column) {
    if (!parse_number(words.cell(words.all().back(), column))) return false;
  }
  return std::ranges::any_of(lines.all(), [&](const Record& line) {
    const std::string_view cell = lines.cell(line, 0);
    return cell.find(' ') != std::string_view::npos && !is_grouped_number(cell) &&
           parse_number(cell.substr(0, cell.find(' ')));
  });
}

// The one that cuts the most lines alike. Commas come late, since they may be decimal marks.
char find_delimiter(std::string_view text, Index skipped_lines) {
  char best = ',';
  Index most_alike = 0;
  for (const char candidate : {'\t', ';', ',', '|'}) {
    const Records records(text, candidate, skipped_lines, sample_size);
    const UsualWidth usual = usual_width(records.all(), &Record::cells);
    if (usual.width < 2 || usual.records <= most_alike) continue;
    best = candidate;
    most_alike = usual.records;
  }
  return most_alike == 0 && has_spaced_numbers(text, skipped_lines) ? ' ' : best;
}

// The first cell may be empty, as above the index that pandas writes.
bool fills_table(const Records& records, const Record& record, Index width) {
  for (Index column = width > 1 ? 1 : 0; column < width; ++column) {
    if (records.cell(record, column).empty()) return false;
  }
  return true;
}

// Whether it starts 0, 1, 2, which is how pandas names columns that have no names.
bool counts_columns(const Records& records, const Record& record) {
  const Index start = records.cell(record, 0).empty() ? 1 : 0;
  Index count = 0;
  while (records.cell(record, start + count) == std::to_string(count)) ++count;
  return count >= 2 && start + count + 1 >= record.filled &&
         !parse_number(records.cell(record, start + count));
}

// Whether whole numbers rise evenly, as years do, above rows that all have fractions.
bool is_series(const Records& records, const Record& first, RecordSpan below) {
  const auto whole_numbers = [&](const Record& record) {
    std::vector<double> values;
    for (Index column = 0; column < record.filled; ++column) {
      const auto number = parse_number(records.cell(record, column));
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

// A header has text above numbers. A row of data has numbers there, and labels that occur again.
bool is_header(const Records& records, RecordSpan table) {
  const Record& first = table[0];
  if (records.cell(first, 0).empty() && counts_columns(records, first)) return true;
  const RecordSpan below = sample_of(table.subspan(1));
  std::optional<Index> as_name, as_value;
  for (Index column = first.filled - 1; column >= 0; --column) {
    const std::string_view cell = records.cell(first, column);
    Index numbers = 0, filled = 0;
    bool occurs_again = false;
    for (const Record& record : below) {
      const std::string_view other = records.cell(record, column);
      numbers += parse_number(other) || is_grouped_number(other) ? 1 : 0;
      filled += marks_missing_value(other) ? 0 : 1;
      occurs_again = occurs_again || other == cell;
    }
    const bool is_numeric = numbers > 0 && 2 * numbers >= filled;
    if (parse_number(cell) || is_grouped_number(cell)) {
      as_value = column;
    } else if (!marks_missing_value(cell)) {
      if (is_numeric || below.empty()) as_name = column;
      if (!is_numeric && occurs_again) as_value = column;
    }
  }
  if (as_name.has_value() != as_value.has_value() && !counts_columns(records, first) &&
      !is_series(records, first, below))
    return as_name.has_value();
  const Index column = as_name.value_or(0);
  fail(
      "line {}, column {}: cannot tell whether {} is a column's name or a value; set the header "
      "option",
      first.line, column + 1, quoted_cell(records.cell(first, column)));
}

// A spreadsheet's last row may say "Total" and hold the sum of a column.
void refuse_totals(const TableData& table) {
  const RecordSpan rows = table.rows();
  bool is_named = false, has_sum = false;
  for (Index column = 0; column < rows.back().filled; ++column) {
    const std::string_view cell = table.records.cell(rows.back(), column);
    const std::string word = name_key(cell.substr(0, cell.find(':')));
    const auto is_cell = [&](const Record& row) { return table.records.cell(row, column) == cell; };
    if (word == "total" || word == "totals" || word == "grand total" || word == "sum")
      is_named = std::ranges::count_if(rows, is_cell) == 1;
  }
  for (Index column = 0; is_named && rows.size() > 2 && column < rows.back().filled; ++column) {
    const auto value = [&](const Record& row) {
      return parse_number(table.records.cell(row, column)).value_or(CellNumber()).value;
    };
    double sum = 0;
    for (const Record& row : rows.first(rows.size() - 1)) sum += value(row);
    has_sum = has_sum || std::abs(sum - value(rows.back())) < 1e-3 * std::abs(sum);
  }
  require(!has_sum, "line {} holds the totals of the rows above it; remove it", rows.back().line);
}

void find_table(TableData& table, const CsvOptions& options) {
  const Records& records = table.records;
  require(records.bad_line() == 0,
          "line {}: a quote is out of place or never closed; a cell with a quote must be in "
          "quotes, with its own doubled",
          records.bad_line());
  const RecordSpan all = records.all();
  require(!all.empty(), "is empty");
  Index width = usual_width(all, &Record::filled).width;
  std::size_t top = 0;
  while (!options.skip_lines && top < all.size() && !fills_table(records, all[top], width)) ++top;
  if (top == all.size()) top = 0;

  const bool has_header = options.header ? *options.header : is_header(records, all.subspan(top));
  // With no header below it, a short first line may as well be a damaged row or header.
  require(has_header || top == 0,
          "line {} does not fill the {} columns of the lines below it; if it is a title or a "
          "header, set the option to skip lines; if commas are decimal marks, set the delimiter",
          all[0].line, width);
  table.has_row_names = has_header && records.cell(all[top], 0).empty();
  width = has_header ? all[top].filled : std::max(width, all[top].filled);
  for (Index column = 0; column < width; ++column) {
    std::string_view name = has_header ? records.cell(all[top], column) : "";
    if (column == 0 && table.has_row_names) name = "(index)";
    table.names.push_back(name.empty() ? std::to_string(column + 1) : std::string(name));
    table.columns_by_key[name_key(table.names.back())].push_back(column);
  }

  table.first_row = top + (has_header ? 1 : 0);
  require(!table.rows().empty(), "has a header but no rows");
  for (const Record& row : table.rows()) {
    require(row.cells >= width && row.filled <= width,
            "line {}, column {}: the row has {} cell(s), but the table has {} column(s)", row.line,
            std::min(row.cells, width) + 1, row.cells, width);
  }
  refuse_totals(table);
}

void check_options(const CsvOptions& options) {
  require(options.decimal.value_or('.') == '.' || options.decimal == ',',
          "the decimal mark must be a point or a comma");
  require(
      std::string_view("\"\r\n").find(options.delimiter.value_or(',')) == std::string_view::npos,
      "the delimiter cannot be a quote or a line end");
  require(options.skip_lines.value_or(0) >= 0, "cannot skip a negative number of lines");
}

Table parse_csv(std::string_view text, const std::string& source, const CsvOptions& options) {
  return in_context(source, [&] {
    check_options(options);
    require(text.find('\0') == std::string_view::npos,
            "has NUL bytes, so it is not UTF-8 text; save it as \"CSV UTF-8\"");
    constexpr std::string_view byte_order_mark = "\uFEFF";
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    const Index skipped = options.skip_lines.value_or(0);
    const char delimiter = options.delimiter ? *options.delimiter : find_delimiter(text, skipped);
    TableData table{.records = Records(text, delimiter, skipped, std::numeric_limits<Index>::max()),
                    .source = source,
                    .delimiter = delimiter,
                    .decimal = options.decimal};
    find_table(table, options);
    return Access::make<Table>(std::make_shared<const TableData>(std::move(table)));
  });
}

}  // namespace

Table read_csv(const std::filesystem::path& path, const CsvOptions& options) {
  return parse_csv(read_file(path), path.string(), options);
}

Table read_csv(std::istream& in, const CsvOptions& options) {
  const std::string text(std::istreambuf_iterator<char>(in), {});
  return parse_csv(text, "the CSV stream", options);
}

}  // namespace switchyard
