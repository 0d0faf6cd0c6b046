#pragma once
// A table as the arrays of a model's inputs and targets.

#include "feeding/windows.hpp"
#include "tables/columns.hpp"

namespace switchyard::detail {

struct TableExamples {
  std::vector<Array> inputs, targets;  // There are no targets for predicting.
  std::shared_ptr<Windows> windows;    // Of the inputs, or null.
  std::vector<Index> rows;             // For each example: its row, or the last of its window.
};

TableExamples read_examples(TableTask& task, const TableColumns& columns);

}  // namespace switchyard::detail
