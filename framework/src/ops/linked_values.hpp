#pragma once
// Moving values along the links of a body: by rows, and to and from tapes.

#include "graph/node.hpp"

namespace switchyard::detail {

inline Index row_bytes(const Value& value) {
  return value.shape.product(1, value.shape.rank()) * bytes_of(value.dtype);
}

inline Dims with_row_count(Dims shape, Index rows) {
  shape[0] = rows;
  return shape;
}

inline void gather_rows(const Value& whole, const std::int32_t* positions, const Value& part) {
  const Index bytes = row_bytes(whole);
  for (Index row = 0; row < part.shape[0]; ++row) {
    copy_bytes(as_bytes(part.data) + row * bytes, as_bytes(whole.data) + positions[row] * bytes,
               bytes);
  }
}

inline void scatter_rows(const Value& part, const std::int32_t* positions, const Value& whole) {
  const Index bytes = row_bytes(whole);
  for (Index row = 0; row < part.shape[0]; ++row) {
    copy_bytes(as_bytes(whole.data) + positions[row] * bytes, as_bytes(part.data) + row * bytes,
               bytes);
  }
}

// How many entries a body writes to the tape that is one output of its node.
inline int entry_count(const Body& body, int output) {
  int count = 0;
  for (const Link& target : body.targets) {
    if (target.place == output) count = std::max(count, target.entry + 1);
  }
  return count;
}

inline void save_entry(const Value& result, const Link& target, std::span<Value> entries) {
  Value& entry = entries[target.entry] = result;
  if (target.shape_only) entry.block = nullptr;
  Arena::retain(entry.block);
}

// The reference passes from the tape to the parameter, so that memory returns as early as it can.
inline void take_entry(std::span<const Value> entries, int entry, Value& parameter) {
  if (entry >= std::ssize(entries) || !entries[entry].present) return mark_absent(parameter);
  parameter.set_shape(entries[entry].shape);
  parameter.data = entries[entry].data;
  parameter.block = entries[entry].block;
  parameter.present = true;
}

}  // namespace switchyard::detail
