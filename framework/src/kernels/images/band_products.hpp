#pragma once
// Matrix products that find their operands through tables of offsets. On Highway, on one thread.

#include "kernels/finisher.hpp"
#include "kernels/images/geometry.hpp"

namespace switchyard::detail {

// c[i, j] = bias[j] + the sum over k of a[row_offsets[i] + depth_offsets[k]] * b[k, j].
struct GatheredProduct {
  Index rows, columns, depth;
  const float* a;
  const Index* row_offsets;
  const Index* depth_offsets;
  // From pack_matrix if `b_stride` is 0. Otherwise a vector past each row's end must be readable.
  const float* b;
  Index b_stride = 0;
  float* c;
  Index c_stride;
  const float* bias = nullptr;
  bool accumulate = false;  // Starts from c instead of the bias.
  Bounds bounds{};
};
void gathered_product(const GatheredProduct& product);

// Room for pack_matrix, on any SIMD target.
constexpr Index panels_size(Index depth, Index columns) {
  return depth * round_up(columns, widest_vector);
}

struct SparseTerm {
  std::int32_t offset;
  float factor;
};

// c[c_rows[i] + c_columns[j]] += the sum of factor * b[offset + b_columns[j]] over the terms of
// row i. The columns come in runs of widest_vector that are adjacent in both b and c.
struct SparseProduct {
  Index rows, columns;
  const SparseTerm* terms;
  Index terms_stride;
  const std::int32_t* counts;
  const float* b;
  const Index* b_columns;
  float* c;
  const Index* c_rows;
  const Index* c_columns;
};
void sparse_product(const SparseProduct& product);

}  // namespace switchyard::detail
