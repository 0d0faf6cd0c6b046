#include "kernels/images/winograd_cells.hpp"

namespace switchyard::detail {

Cells::Cells(const Convolution& c, CellShape shape) : shape_(shape) {
  const Index down = height_of(shape);
  const Index across = width_of(shape);
  const Index spread = c.vertical.dilation;
  in_ = {.channels = c.channels,
         .pixels = c.vertical.input * c.horizontal.input,
         .width = spread * c.horizontal.input,
         .down = down,
         .across = across,
         .patch_height = points_for(down),
         .patch_width = points_for(across),
         .pixels_before = c.vertical.before * c.horizontal.input,
         .columns_before = c.horizontal.before};
  out_ = {.channels = c.filters,
          .pixels = c.vertical.output * c.horizontal.output / c.pool_area(),
          .width = spread * c.horizontal.output / c.pool_width,
          .down = down / c.pool_height,
          .across = across / c.pool_width,
          .patch_height = down / c.pool_height,
          .patch_width = across / c.pool_width};
  rows_ = ceil_div(out_.pixels, out_.width * out_.down);
  columns_ = ceil_div(std::min(out_.width, out_.pixels), out_.across);
}

Patches Cells::locate(const Side& side, Index first, Index count, Patch* list) const {
  Index image = first / per_image();
  Index row = first % per_image() / columns_;
  Index column = first % columns_;
  for (Index i = 0; i < count; ++i) {
    const Index left = column * side.across - side.columns_before;
    const Index start = row * side.down * side.width - side.pixels_before;
    const Index edge = start + std::max<Index>(left, 0);
    Index top = 0;
    Index bottom = side.patch_height;
    while (top < bottom && edge + top * side.width < 0) ++top;
    while (top < bottom && edge + (bottom - 1) * side.width >= side.pixels) --bottom;
    const auto within = [&](Index at) {
      return static_cast<std::uint8_t>(std::clamp<Index>(at, 0, side.patch_width));
    };
    list[i] = {image * side.pixels + start + left, static_cast<std::uint8_t>(top),
               static_cast<std::uint8_t>(bottom), within(-left), within(side.width - left)};
    if (++column < columns_) continue;
    column = 0;
    if (++row < rows_) continue;
    row = 0;
    ++image;
  }
  return {list, count, side.width, side.channels};
}

CellShape best_cell_shape(const Convolution& c, bool are_ready) {
  if (c.horizontal.size == 1) return CellShape::four_by_one;
  // In multiplications. Either shape reads the same weights from memory, and transforms them.
  const auto cost = [&](CellShape shape) {
    const Index for_a_weight = are_ready && shape == CellShape::two_by_two ? 0 : 10;
    constexpr Index for_a_value = 10;
    const Index cells = c.images * Cells(c, shape).per_image();
    return points_of(shape) * ((cells + for_a_weight) * c.channels * c.filters +
                               cells * for_a_value * (c.channels + c.filters));
  };
  return cost(CellShape::four_by_four) < cost(CellShape::two_by_two) ? CellShape::four_by_four
                                                                     : CellShape::two_by_two;
}

}  // namespace switchyard::detail
