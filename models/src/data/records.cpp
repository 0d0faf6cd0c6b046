#include "data/records.hpp"

#include <csv.h>

#include <memory>

namespace switchyard::detail {
namespace {

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = text.size() + 1; text.size() < before;) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\u00A0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

// The length of the first line, with its end.
std::size_t line_length(std::string_view text) {
  const auto* end = std::ranges::find_if(text, [](char c) { return c == '\r' || c == '\n'; });
  const auto length = static_cast<std::size_t>(end - text.begin());
  return std::min(text.size(), length + (text.substr(length).starts_with("\r\n") ? 2 : 1));
}

}  // namespace

Records::Records(std::string_view text, char delimiter, Index skipped_lines, Index most)
    : is_spaced_(delimiter == ' ') {
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, static_cast<unsigned char>(delimiter));
  csv_set_blk_size(&parser, 1 << 16);
  const auto on_cell = [](void* cell, std::size_t size, void* self) {
    static_cast<Records*>(self)->add_cell({static_cast<const char*>(cell), size});
  };
  const auto on_end = [](int /*character*/, void* self) {
    static_cast<Records*>(self)->end_record();
  };

  for (; line_ < skipped_lines && !text.empty(); ++line_) text.remove_prefix(line_length(text));
  open_.line = line_ + 1;
  // libcsv does not count lines, so it gets one at a time.
  bool is_sound = true;
  while (is_sound && !text.empty() && std::ssize(records_) < most) {
    ++line_;
    const std::size_t length = line_length(text);
    is_sound = csv_parse(&parser, text.data(), length, on_cell, on_end, this) == length;
    text.remove_prefix(length);
  }
  if (!is_sound || csv_fini(&parser, on_cell, on_end, this) != 0) {
    if (csv_error(&parser) != CSV_EPARSE) throw std::bad_alloc();
    bad_line_ = open_.line;
  }
}

std::string_view Records::cell(const Record& record, Index column) const {
  if (column >= record.filled) return {};
  const std::size_t* bound = &bounds_[record.first_cell + column];
  return std::string_view(characters_).substr(bound[0], bound[1] - bound[0]);
}

void Records::add_cell(std::string_view cell) {
  cell = trimmed(cell);
  // Spaces also pad columns, and numpy.savetxt puts a "#" before its header.
  if (is_spaced_ && (cell.empty() || (cell == "#" && open_.cells == 0))) return;
  characters_ += cell;
  bounds_.push_back(characters_.size());
  ++open_.cells;
  if (!cell.empty()) open_.filled = open_.cells;
}

void Records::end_record() {
  if (open_.filled > 0) records_.push_back(open_);
  bounds_.resize(open_.first_cell + open_.filled + 1);
  open_ = {.line = line_ + 1, .first_cell = std::ssize(bounds_) - 1, .cells = 0, .filled = 0};
}

}  // namespace switchyard::detail
