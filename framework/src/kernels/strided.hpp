#pragma once
// Loops over strided memory. Strides are in elements and may be zero or negative.

#include <array>

#include "core/dims.hpp"

namespace switchyard::detail {

// A loop over `shape` for N operands, with neighbouring axes merged where every operand allows,
// seen as a number of planes of rows() x columns().
template <std::size_t N>
class StridedLoop {
 public:
  using Offsets = std::array<Index, N>;

  StridedLoop(const Dims& shape, const std::array<Dims, N>& strides) {
    sizes_.fill(1);
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      if (shape[axis] == 1) continue;
      bool merges = rank_ > 0;
      for (std::size_t i = 0; i < N && merges; ++i) {
        merges = strides[i][axis] == strides_[rank_ - 1][i] * sizes_[rank_ - 1];
      }
      if (!merges) {
        for (std::size_t i = 0; i < N; ++i) strides_[rank_][i] = strides[i][axis];
        ++rank_;
      }
      sizes_[rank_ - 1] *= shape[axis];
    }
  }

  Index columns() const { return sizes_[0]; }
  Index rows() const { return sizes_[1]; }
  Index planes() const {
    Index count = 1;
    for (int axis = 2; axis < rank_; ++axis) count *= sizes_[axis];
    return count;
  }
  Index column_stride(std::size_t operand) const { return strides_[0][operand]; }
  Index row_stride(std::size_t operand) const { return strides_[1][operand]; }

  Offsets plane_offsets(Index plane) const {
    Offsets offsets{};
    for (int axis = 2; axis < rank_; ++axis) {
      for (std::size_t i = 0; i < N; ++i) offsets[i] += plane % sizes_[axis] * strides_[axis][i];
      plane /= sizes_[axis];
    }
    return offsets;
  }

 private:
  // Innermost axis first.
  std::array<Index, Shape::max_rank> sizes_{};
  std::array<Offsets, Shape::max_rank> strides_{};
  int rank_ = 0;
};

struct StridedCopy {
  Dims shape;
  const void* source;
  Dims source_strides;
  void* target;
  Dims target_strides;
  Index element_bytes;
};

// Transposes, slices, broadcasts and pads are all this.
void copy_strided(const StridedCopy& copy, bool tuned);

}  // namespace switchyard::detail
