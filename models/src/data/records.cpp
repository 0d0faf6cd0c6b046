#include "data/records.hpp"

#include <csv.h>

#include <utility>

#include "core/fail.hpp"

namespace switchyard::detail {
namespace {

std::string_view trimmed(std::string_view text) {
  const auto is_plain = [](char c) { return static_cast<signed char>(c) > ' '; };
  if (text.empty() || (is_plain(text.front()) && is_plain(text.back()))) return text;
  for (std::size_t before = text.size() + 1; text.size() < before;) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\u00A0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

// libcsv does not count lines, so it gets at most one at a time.
class RecordParser {
 public:
  explicit RecordParser(const Dialect& dialect) : dialect_(dialect) {
    csv_init(&parser_, strict);
    csv_set_delim(&parser_, static_cast<unsigned char>(dialect.delimiter));
    csv_set_blk_size(&parser_, 1 << 16);
  }
  ~RecordParser() { csv_free(&parser_); }
  RecordParser(const RecordParser&) = delete;
  RecordParser& operator=(const RecordParser&) = delete;

  // These are false at a misplaced quote.
  bool feed(std::string_view piece, Index line) {
    if (std::exchange(is_whole_, false) || record_.line == 0) begin(line);
    for (piece.remove_prefix(parse(piece)); !piece.empty(); piece.remove_prefix(parse(piece))) {
      // Leniency inside quotes would let one stray quote swallow the rows after it.
      if (parser_.quoted != 0) return false;
      record_.has_bare_quote = true;
      csv_set_opts(&parser_, CSV_REPALL_NL);
      piece.remove_prefix(parse(piece.substr(0, 1)));
      csv_set_opts(&parser_, strict);
    }
    return true;
  }
  bool finish() {
    if (std::exchange(is_whole_, false)) return true;
    const bool is_sound = csv_fini(&parser_, on_cell, on_end, this) == 0;
    check();
    return is_sound;
  }

  bool has_whole_record() const { return is_whole_; }
  const Record& record() const { return record_; }

 private:
  static constexpr unsigned char strict = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL;

  // An exception must not pass through libcsv.
  static void on_cell(void* cell, std::size_t size, void* self) try {
    static_cast<RecordParser*>(self)->add({static_cast<const char*>(cell), size});
  } catch (const std::bad_alloc&) {
    static_cast<RecordParser*>(self)->lacks_memory_ = true;
  }
  static void on_end(int /*character*/, void* self) {
    static_cast<RecordParser*>(self)->is_whole_ = true;
  }

  std::size_t parse(std::string_view piece) {
    const std::size_t done = csv_parse(&parser_, piece.data(), piece.size(), on_cell, on_end, this);
    check();
    return done;
  }

  void check() {
    if (lacks_memory_ || csv_error(&parser_) > CSV_EPARSE) throw std::bad_alloc();
    require(record_.cells() <= dialect_.max_columns,
            "line {} has more cells than the limit max_columns = {}", record_.line,
            dialect_.max_columns);
  }

  void begin(Index line) {
    record_.line = line;
    record_.filled = 0;
    record_.has_bare_quote = false;
    record_.characters.clear();
    record_.ends.clear();
  }

  void add(std::string_view cell) {
    cell = trimmed(cell);
    // Spaces also pad columns, and numpy.savetxt puts a "#" before its header.
    if (dialect_.delimiter == ' ' && (cell.empty() || (cell == "#" && record_.cells() == 0)))
      return;
    record_.characters += cell;
    record_.ends.push_back(record_.characters.size());
    if (!cell.empty()) record_.filled = record_.cells();
  }

  const Dialect& dialect_;
  csv_parser parser_{};
  Record record_;
  bool is_whole_ = false, lacks_memory_ = false;
};

}  // namespace

Index scan_records(const Bytes& text, const Dialect& dialect,
                   const std::function<bool(const Record&)>& take) {
  constexpr std::string_view byte_order_mark = "\uFEFF";
  const auto is_line_end = [](char c) { return c == '\r' || c == '\n'; };
  RecordParser parser(dialect);
  Index line = 1, bytes = 0;
  bool follows_return = false, has_record = false;
  for (Index offset = text.starts_with(byte_order_mark) ? std::ssize(byte_order_mark) : 0;
       offset < text.size(); offset += part_bytes) {
    std::string part = text.part(offset, part_bytes);
    require(part.find('\0') == std::string::npos,
            "has NUL bytes, so it is not UTF-8 text; save it as \"CSV UTF-8\"");
    if (dialect.delimiter == ' ') std::ranges::replace(part, '\t', ' ');
    for (std::string_view rest = part; !rest.empty();) {
      const std::string_view piece =
          rest.substr(0, std::ranges::find_if(rest, is_line_end) - rest.begin() + 1);
      rest.remove_prefix(piece.size());
      const bool ends_crlf = std::exchange(follows_return, piece.back() == '\r') && piece == "\n";
      if (line > dialect.skipped_lines) {
        if (!parser.feed(piece, line)) return parser.record().line;
        bytes += std::ssize(piece);
        if (parser.has_whole_record() && !ends_crlf && !take(parser.record())) return 0;
        has_record = has_record || (parser.has_whole_record() && parser.record().filled > 0);
      }
      if (is_line_end(piece.back()) && !ends_crlf) ++line;
    }
    if (bytes < dialect.enough_bytes) continue;
    if (has_record) return 0;
    break;
  }
  if (!parser.finish()) return parser.record().line;
  if (parser.has_whole_record()) take(parser.record());
  return 0;
}

void check_quotes(Index bad_line) {
  require(bad_line == 0,
          "line {}: a quote is out of place or never closed; in a cell that is in quotes, its own "
          "must be doubled",
          bad_line);
}

}  // namespace switchyard::detail
