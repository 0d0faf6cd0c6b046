#pragma once
// The parts of an optimizer's step that a sparse table does row by row.

#include "optimizers/rule.hpp"
#include "optimizers/weight_slots.hpp"

namespace switchyard::detail {

// Notes the rows that this gradient has been accumulated into.
void note_accumulated_rows(const WeightGradient& gradient);
// Lists them again, once their flags have been read from elsewhere.
void list_accumulated_rows(RowSlots& rows);
// Moves what has been accumulated into a gradient, which is valid until the next call.
WeightGradient take_accumulated_rows(WeightSlots& table);

// Updates rows `begin` up to `end` of the gradient, each at the rate for its own step count.
// `update` points at the start of the table, and has the plain learning rate.
void update_rows(const WeightGradient& gradient, Update update, Index begin, Index end,
                 const UpdateRule& rule, bool in_vectors);
// Sets the rows that have ever been updated to their averages.
void adopt_row_averages(WeightSlots& table);

}  // namespace switchyard::detail
