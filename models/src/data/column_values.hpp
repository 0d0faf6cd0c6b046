#pragma once
// From a table's cells to arrays.

#include "data/table_data.hpp"

namespace switchyard::detail {

// A column that is read as numbers, or as the indices of `labels` if it has any.
struct Source {
  Index place;
  std::vector<std::string> labels{};
};

// Gets a gap that is not one of the labels, with the position of its column among those read.
using OnGap = std::function<void(const Cells& gap, std::size_t position)>;

// Of shape (rows, sources). With `on_gap`, a gap becomes 0; without, it is a bad cell like any.
Array read_values(const TableData& table, std::span<const Source> sources, DType dtype,
                  const OnGap& on_gap = {});
// Of shape (rows, places), and then bytes.
Array read_texts(const TableData& table, std::span<const Index> places);

// Sorted, and without gaps. Throws on two that differ only in letter case, width or a final period.
std::vector<std::string> distinct_labels(const TableData& table, Index place);
// See Table::is_text.
bool is_mostly_text(const TableData& table, Index place);
bool has_number(const TableData& table, Index place);

}  // namespace switchyard::detail
