#pragma once
// Winograd's method finds a cell of m outputs along an axis from m + 2 products instead of 3m.
// This file says which cells there are, and where they lie.

#include "kernels/finisher.hpp"
#include "kernels/images/geometry.hpp"

namespace switchyard::detail {

// The outputs of a cell. The last is for windows of width 1.
enum class CellShape : std::uint8_t { two_by_two, four_by_four, four_by_one };

constexpr Index height_of(CellShape shape) { return shape == CellShape::two_by_two ? 2 : 4; }
constexpr Index width_of(CellShape shape) {
  return shape == CellShape::four_by_one ? 1 : height_of(shape);
}
// The products, which are as many as the inputs.
constexpr Index points_for(Index outputs) { return outputs == 1 ? 1 : outputs + 2; }
constexpr Index points_of(CellShape shape) {
  return points_for(height_of(shape)) * points_for(width_of(shape));
}

// The inputs or the outputs of one cell. Only those within the limits exist.
struct Patch {
  Index corner;  // Its first pixel, counted over the batch.
  std::uint8_t top, bottom, left, right;

  bool contains(int row, int column) const {
    return row >= top && row < bottom && column >= left && column < right;
  }
};

// Of the inputs or the outputs of some cells.
struct Patches {
  const Patch* list;
  Index count;
  Index row_pitch;  // In pixels.
  Index channels;
};

// The cells of a batch, row by row. A window of width 1 sees an image as a flat list of pixels, in
// rows as long as the way from one tap to the next. That takes care of dilation.
class Cells {
 public:
  Cells(const Convolution& c, CellShape shape);

  CellShape shape() const { return shape_; }
  Index per_image() const { return rows_ * columns_; }
  // These fill `list`. With pooling, the outputs are the pools.
  Patches inputs(Index first, Index count, Patch* list) const {
    return locate(in_, first, count, list);
  }
  Patches outputs(Index first, Index count, Patch* list) const {
    return locate(out_, first, count, list);
  }

  // Calls visit(first pixel, pixels) on the outputs of some cells, in runs as long as can be.
  template <class Visit>
  void for_each_run(Index first, Index count, const Visit& visit) const {
    Index run_begin = 0;
    Index run_end = 0;
    for (Index line = first / columns_; line * columns_ < first + count; ++line) {
      const Index left = std::max<Index>(first - line * columns_, 0) * out_.across;
      const Index right = std::min((first + count - line * columns_) * out_.across, out_.width);
      const Index image = line / rows_ * out_.pixels;
      for (Index row = 0; row < out_.down; ++row) {
        const Index start = (line % rows_ * out_.down + row) * out_.width;
        if (start + left >= out_.pixels) break;
        if (image + start + left != run_end) {
          if (run_end > run_begin) visit(run_begin, run_end - run_begin);
          run_begin = image + start + left;
        }
        run_end = image + std::min(start + right, out_.pixels);
      }
    }
    if (run_end > run_begin) visit(run_begin, run_end - run_begin);
  }

 private:
  struct Side {
    Index channels;
    Index pixels, width;  // Of an image. Its last row may be short.
    Index down, across;   // From one cell to the next.
    Index patch_height, patch_width;
    Index pixels_before = 0, columns_before = 0;  // The padding above, and that on the left.
  };

  Patches locate(const Side& side, Index first, Index count, Patch* list) const;

  CellShape shape_;
  Side in_, out_;
  Index rows_, columns_;
};

// The shape with which `c` takes the least time, if the weights for two_by_two are ready or not.
CellShape best_cell_shape(const Convolution& c, bool are_ready = false);

}  // namespace switchyard::detail
