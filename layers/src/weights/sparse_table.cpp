#include "weights/sparse_table.hpp"

#include "graph/leaves.hpp"
#include "weights/projection.hpp"

namespace switchyard::detail {

void make_sparse(const Variable& table) {
  Weight& weight = weight_of(table);
  const Dims& shape = dims_of(table);
  require(is_real(table.dtype()) && shape.rank() == 2 && shape.size() > 0,
          "\"{}\" cannot be a sparse table: it is {} of shape {}", weight.name, table.dtype(),
          shape);
  require(projects_rows_apart(weight.constraint),
          "a norm along axis 0 would change every row of the sparse table \"{}\"; give its "
          "constraint .axis = {{1}}",
          weight.name);
  require(weight.orthogonal == 0,
          "OrthogonalRegularizer would change every row of the sparse table \"{}\"", weight.name);
  weight.is_sparse = true;
}

}  // namespace switchyard::detail
