#pragma once
// Moving values between a whole loop and the rows that take one of its turns.

#include "ops/loop/tape.hpp"

namespace switchyard::detail {

// Gives `value` memory for `shape`, full of zeros.
void allocate_zeros(Value& value, const Dims& shape, Arena& arena);

// Those of `rows` for which the packed `predicate` is true, with a reference of their own.
TurnRows rows_that_go_on(const TurnRows& rows, const bool* predicate, Arena& arena);

// `packed` goes from `rows` to the fewer `next`, and those that leave go to their places in
// `whole`.
void let_rows_leave(const TurnRows& rows, const TurnRows& next, Value& packed, const Value& whole,
                    Arena& arena);
// The reverse. What is absent counts as zeros, unless both are.
void let_rows_join(const TurnRows& rows, const TurnRows& next, Value& packed, const Value& whole,
                   Arena& arena);
void add_to_rows(const TurnRows& rows, const Value& packed, const Value& whole);

// One entry along an axis. `rows` is null if the first axis is not cut.
struct SlicePlace {
  int axis;
  Index entry;
  const TurnRows* rows;
};
void read_slice(const SlicePlace& place, const Value& whole, Value& slice, Arena& arena);
void write_slice(const SlicePlace& place, const Value& slice, const Value& whole);

}  // namespace switchyard::detail
