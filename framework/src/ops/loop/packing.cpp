#include "ops/loop/packing.hpp"

#include "kernels/accumulate.hpp"
#include "kernels/row_list.hpp"
#include "ops/linked_values.hpp"

namespace switchyard::detail {
namespace {

std::byte* row_of(const Value& value, Index row, Index bytes) {
  return as_bytes(value.data) + row * bytes;
}

// Calls copy(place in the slice, place in the whole, bytes) for each run of the slice.
template <class Copy>
void for_each_run(const SlicePlace& place, const Value& slice, const Value& whole,
                  const Copy& copy) {
  if (slice.size == 0) return;
  const auto [outer, length, inner] = split_at(whole.shape, place.axis);
  const Index bytes = inner * bytes_of(whole.dtype);
  const TurnRows all{1};
  const TurnRows& rows = place.rows != nullptr ? *place.rows : all;
  const Index runs = place.rows != nullptr ? outer / whole.shape[0] : outer;
  for (Index row = 0; row < rows.count; ++row) {
    for (Index run = 0; run < runs; ++run) {
      copy(row_of(slice, row * runs + run, bytes),
           row_of(whole, (rows[row] * runs + run) * length + place.entry, bytes), bytes);
    }
  }
}

void add_list_to_rows(const TurnRows& rows, const RowList& list, const Value& whole) {
  const Index bytes = row_bytes(whole);
  for (Index i = 0; i < list.count && bytes > 0; ++i) {
    const Index offset = list.ids[i] * list.row_bytes;
    std::byte* sum = row_of(whole, rows[offset / bytes], bytes) + offset % bytes;
    add_arrays(whole.dtype, sum, list.values + i * list.row_bytes, sum,
               list.row_bytes / bytes_of(whole.dtype));
  }
}

}  // namespace

void allocate_zeros(Value& value, const Dims& shape, Arena& arena) {
  value.set_shape(shape);
  allocate_value(value, arena);
  zero_bytes(value.data, value.bytes());
}

TurnRows rows_that_go_on(const TurnRows& rows, const bool* predicate, Arena& arena) {
  TurnRows next{std::count(predicate, predicate + rows.count, true)};
  if (next.count == 0) return next;
  if (next.count == rows.count) {
    Arena::retain(rows.block);
    return rows;
  }
  next.block = arena.take(next.count * bytes_of(int32));
  auto* position = static_cast<std::int32_t*>(next.block->data());
  for (Index i = 0; i < rows.count; ++i) {
    if (predicate[i]) *position++ = static_cast<std::int32_t>(rows[i]);
  }
  return next;
}

void let_rows_leave(const TurnRows& rows, const TurnRows& next, Value& packed, const Value& whole,
                    Arena& arena) {
  Value before = packed;
  const Index bytes = row_bytes(before);
  packed.set_shape(with_row_count(before.shape, next.count));
  allocate_value(packed, arena);
  for (Index i = 0, kept = 0; i < rows.count; ++i) {
    const bool stays = kept < next.count && next[kept] == rows[i];
    copy_bytes(stays ? row_of(packed, kept, bytes) : row_of(whole, rows[i], bytes),
               row_of(before, i, bytes), bytes);
    kept += stays ? 1 : 0;
  }
  release_value(before);
}

void let_rows_join(const TurnRows& rows, const TurnRows& next, Value& packed, const Value& whole,
                   Arena& arena) {
  if (!packed.present && !whole.present) return;
  if (rows.count == 0 && next.block == nullptr) return alias_value(packed, whole);
  Value before = packed;
  packed.set_shape(with_row_count(before.present ? before.shape : whole.shape, next.count));
  allocate_value(packed, arena);
  const Index bytes = row_bytes(packed);
  for (Index i = 0, earlier = 0; i < next.count; ++i) {
    const bool was_in = earlier < rows.count && rows[earlier] == next[i];
    const Value& source = was_in ? before : whole;
    if (source.present) {
      copy_bytes(row_of(packed, i, bytes), row_of(source, was_in ? earlier : next[i], bytes),
                 bytes);
    } else {
      zero_bytes(row_of(packed, i, bytes), bytes);
    }
    earlier += was_in ? 1 : 0;
  }
  release_value(before);
}

void add_to_rows(const TurnRows& rows, const Value& packed, const Value& whole) {
  if (packed.form == Form::rows) return add_list_to_rows(rows, RowList::in(packed), whole);
  const Index bytes = row_bytes(whole);
  for (Index i = 0; i < rows.count; ++i) {
    std::byte* sum = row_of(whole, rows[i], bytes);
    add_arrays(whole.dtype, sum, row_of(packed, i, bytes), sum, bytes / bytes_of(whole.dtype));
  }
}

void read_slice(const SlicePlace& place, const Value& whole, Value& slice, Arena& arena) {
  const Dims shape = whole.shape.without(place.axis);
  slice.set_shape(place.rows != nullptr ? with_row_count(shape, place.rows->count) : shape);
  allocate_value(slice, arena);
  for_each_run(place, slice, whole, copy_bytes);
}

void write_slice(const SlicePlace& place, const Value& slice, const Value& whole) {
  for_each_run(place, slice, whole,
               [](const void* from, void* to, Index bytes) { copy_bytes(to, from, bytes); });
}

}  // namespace switchyard::detail
