#pragma once
// Rearranges a table's numbers for a model, and the reverse.

#include <optional>
#include <switchyard/array.hpp>

namespace switchyard::cli {

// The product of the known sizes beyond the first axis.
std::int64_t row_size(const Shape& shape);
// Gives each row of a matrix the shape that `wanted` has, where one size may be free.
std::optional<Array> in_shape(const Array& matrix, const Shape& wanted);
// `matrix` with `values`, one for each row, as a further column at `position`.
Array with_column(const Array& matrix, std::int64_t position, const Array& values);
Array one_hot(const Array& indices, std::int64_t classes, const std::string& column);
// The index of each row's highest score.
Array likeliest(const Array& scores, std::int64_t rows);

}  // namespace switchyard::cli
