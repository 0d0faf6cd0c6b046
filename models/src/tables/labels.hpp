#pragma once
// The texts that stand for indices: as they were given, as in training, or sorted.

#include "tables/task.hpp"

namespace switchyard::detail {

// These are empty for a column of numbers.
Names input_labels(TableTask& task, const std::string& input, std::size_t position,
                   const std::string& column);
Names target_labels(TableTask& task, std::size_t output, const std::string& column);

}  // namespace switchyard::detail
