#pragma once
// Which columns of a table go to which inputs and outputs.

#include "tables/task.hpp"

namespace switchyard::detail {

struct TableColumns {
  std::vector<Names> inputs;
  // In the order of the outputs. For predicting, those that were given, which the file may lack.
  Names targets;
};

// Throws unless each input gets as many as it takes.
TableColumns match_columns(TableTask& task);

// The shape that so many columns have in one row of an input, if they fit it. A text is one value.
std::optional<Dims> row_shape(const TablePort& port, Index columns, Index window = 0);
// The product of the known sizes of a row.
Index known_row_size(const TablePort& port);

}  // namespace switchyard::detail
