#pragma once
// The gradient of a table is zero but for the rows that were looked up. Listing those costs nothing
// for the others, however many they are.

#include <new>

#include "kernels/value.hpp"

namespace switchyard::detail {

// What a value of Form::rows holds. The value keeps the shape of the table, and stands for the sum
// of the rows, each in its place. An id may occur many times. Inside a loop, the table may be any
// tensor, and a row any run of it whose place is a multiple of its size.
struct RowList {
  Index count, capacity;
  Index row_bytes;
  Index* ids;
  std::byte* values;

  static RowList& in(const Value& value) { return *value.as<RowList>(); }

  // Makes `value`, which has its shape, an empty list of rows of so many bytes.
  static RowList& make(Value& value, Index capacity, Index bytes, Arena& arena) {
    const Index id_bytes = round_up(capacity * Index{sizeof(Index)}, cache_line);
    static_assert(sizeof(RowList) <= cache_line);
    value.block = arena.take(cache_line + id_bytes + capacity * bytes);
    value.data = value.block->data();
    value.form = Form::rows;
    value.present = true;
    std::byte* start = as_bytes(value.data) + cache_line;
    return *new (value.data)
        RowList{0, capacity, bytes, reinterpret_cast<Index*>(start), start + id_bytes};
  }

  // There must be room.
  void append(const Index* more_ids, const void* more_values, Index more) {
    copy_bytes(ids + count, more_ids, more * Index{sizeof(Index)});
    copy_bytes(values + count * row_bytes, more_values, more * row_bytes);
    count += more;
  }
  void append(const RowList& more) { append(more.ids, more.values, more.count); }
};

}  // namespace switchyard::detail
