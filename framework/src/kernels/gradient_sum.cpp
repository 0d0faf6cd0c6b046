#include "kernels/gradient_sum.hpp"

#include "kernels/accumulate.hpp"
#include "kernels/row_list.hpp"

namespace switchyard::detail {
namespace {

bool is_writable(const Value& value) {
  return value.block != nullptr && Arena::is_unique(value.block);
}

void add_dense(Value& sum, const Value& part, Arena& arena, Threads& threads) {
  Value earlier = sum;
  const bool moves = !is_writable(sum);
  if (moves) allocate_value(sum, arena);
  const auto add = [&](Index begin, Index end) {
    const Index offset = begin * bytes_of(sum.dtype);
    add_arrays(sum.dtype, as_bytes(earlier.data) + offset, as_bytes(part.data) + offset,
               as_bytes(sum.data) + offset, end - begin);
  };
  threads.for_ranges(sum.size, 24, add, cache_line);
  if (moves) release_value(earlier);
}

void join_lists(Value& sum, const RowList& part, Arena& arena) {
  const RowList& own = RowList::in(sum);
  if (!is_writable(sum) || own.count + part.count > own.capacity) {
    Value earlier = sum;
    RowList::make(sum, 2 * own.count + part.count, own.row_bytes, arena).append(own);
    release_value(earlier);
  }
  RowList::in(sum).append(part);
}

void scatter(const RowList& rows, const Value& sum) {
  const Index width = rows.row_bytes / bytes_of(sum.dtype);
  for (Index i = 0; i < rows.count; ++i) {
    std::byte* row = as_bytes(sum.data) + rows.ids[i] * rows.row_bytes;
    add_arrays(sum.dtype, row, rows.values + i * rows.row_bytes, row, width);
  }
}

void make_dense(Value& value, Arena& arena) {
  Value list = value;
  allocate_value(value, arena);
  value.form = Form::dense;
  zero_bytes(value.data, value.bytes());
  scatter(RowList::in(list), value);
  release_value(list);
}

void add_mixed(Value& sum, const Value& part, Arena& arena) {
  const bool has_rows = sum.form == Form::rows;
  if (!has_rows && is_writable(sum)) return scatter(RowList::in(part), sum);
  Value earlier = sum;
  allocate_value(sum, arena);
  sum.form = Form::dense;
  copy_bytes(sum.data, has_rows ? part.data : earlier.data, sum.bytes());
  scatter(RowList::in(has_rows ? earlier : part), sum);
  release_value(earlier);
}

}  // namespace

void add_gradient(Value& sum, const Value& part, Arena& arena, Threads& threads) {
  if (!part.present) return;
  if (!sum.present) return alias_value(sum, part);
  require(sum.shape == part.shape, "gradients of shapes {} and {} meet", sum.shape, part.shape);
  if (sum.form == Form::rows && part.form == Form::rows &&
      RowList::in(sum).row_bytes != RowList::in(part).row_bytes) {
    make_dense(sum, arena);
  }
  if (sum.form != Form::rows && part.form != Form::rows) {
    add_dense(sum, part, arena, threads);
  } else if (sum.form == part.form) {
    join_lists(sum, RowList::in(part), arena);
  } else {
    add_mixed(sum, part, arena);
  }
}

}  // namespace switchyard::detail
