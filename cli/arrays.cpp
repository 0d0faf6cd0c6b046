#include "arrays.hpp"

#include <fmt/format.h>

#include <switchyard/error.hpp>

namespace switchyard::cli {

std::int64_t row_size(const Shape& shape) {
  std::int64_t size = 1;
  for (int axis = 1; axis < shape.rank(); ++axis)
    size *= shape[axis].known() ? shape[axis] : Dim(1);
  return size;
}

std::optional<Array> in_shape(const Array& matrix, const Shape& wanted) {
  const std::int64_t width = matrix.shape()[1];
  const std::int64_t free_size = width / std::max<std::int64_t>(row_size(wanted), 1);
  Shape shape{matrix.shape()[0]};
  for (int axis = 1; axis < wanted.rank(); ++axis)
    shape.push_back(wanted[axis].known() ? wanted[axis] : Dim(free_size));
  if (width == 0 || shape.size() != matrix.size()) return std::nullopt;
  return matrix.reshape(shape);
}

Array with_column(const Array& matrix, std::int64_t position, const Array& values) {
  const std::int64_t width = matrix.shape()[1];
  const Array column = values.astype(matrix.dtype());
  Array result = Array::zeros({column.size(), width + 1}, matrix.dtype());
  const auto bytes = static_cast<std::int64_t>(size_of(matrix.dtype()));
  auto* next = static_cast<std::byte*>(result.mutable_data());
  const auto append = [&](const Array& source, std::int64_t first, std::int64_t count) {
    next = std::copy_n(static_cast<const std::byte*>(source.data()) + first * bytes, count * bytes,
                       next);
  };
  for (std::int64_t row = 0; row < column.size(); ++row) {
    append(matrix, row * width, position);
    append(column, row, 1);
    append(matrix, row * width + position, width - position);
  }
  return result;
}

Array one_hot(const Array& indices, std::int64_t classes, const std::string& column) {
  Array rows = Array::zeros({indices.size(), classes});
  float* row = rows.mutable_values<float>().data();
  for (const int index : indices.values<int>()) {
    if (index < 0 || index >= classes) {
      throw Error(fmt::format("column \"{}\" has the label {}, but the model has {} classes",
                              column, index, classes));
    }
    row[index] = 1;
    row += classes;
  }
  return rows;
}

Array likeliest(const Array& scores, std::int64_t rows) {
  const Array exact = scores.astype(float64);
  const auto classes = static_cast<std::size_t>(scores.size() / rows);
  std::vector<int> indices;
  for (auto rest = exact.values<double>(); !rest.empty(); rest = rest.subspan(classes))
    indices.push_back(
        static_cast<int>(std::ranges::max_element(rest.first(classes)) - rest.begin()));
  return Array::from(indices, {rows});
}

}  // namespace switchyard::cli
