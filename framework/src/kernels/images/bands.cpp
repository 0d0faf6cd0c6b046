#include "kernels/images/bands.hpp"

namespace switchyard::detail {

Bands::Bands(const Convolution& c, Index wanted_pixels, Kernel& k)
    : c_(c),
      cell_height_(c.pool_height),
      cell_width_(c.pool_width),
      rows_(c.vertical.output / c.pool_height),
      columns_(c.horizontal.output / c.pool_width) {
  const Index width = c.horizontal.reach(columns_ * cell_width_);
  is_padded_ = c.vertical.before > 0 || c.horizontal.before > 0 || width > c.horizontal.input ||
               c.vertical.reach(rows_ * cell_height_) > c.vertical.input;

  Index wanted_rows = ceil_div(wanted_pixels, columns_ * cell_width_ * cell_height_);
  // Neighbours copy the rows that they share, which must not become most of the work.
  if (is_padded_) {
    wanted_rows =
        std::max(wanted_rows, ceil_div(c.vertical.extent(), c.vertical.stride * cell_height_));
  }
  band_images_ = std::clamp<Index>(wanted_rows / rows_, 1, c.images);
  band_rows_ = ceil_div(rows_, ceil_div(rows_, wanted_rows));
  per_image_ = ceil_div(rows_, band_rows_);

  const Index height = is_padded_ ? c.vertical.reach(band_rows_ * cell_height_) : c.vertical.input;
  row_pitch_ = (is_padded_ ? width : c.horizontal.input) * c.channels;
  image_pitch_ = Dims{height, row_pitch_}.size();
  origins_ = k.scratch<Index>(most_cells() * cell_height_ * cell_width_);
  taps_ = k.scratch<Index>(c.depth());
  fill_tables();
}

void Bands::fill_tables() {
  const Index down = c_.vertical.stride * row_pitch_;
  const Index across = c_.horizontal.stride * c_.channels;
  Index* next = origins_;
  // Each level of the nest repeats all that is listed so far.
  const auto repeat = [&](Index* first, Index times, Index step) {
    const Index count = next - first;
    for (Index copy = 1; copy < times; ++copy) {
      for (Index i = 0; i < count; ++i) *next++ = first[i] + copy * step;
    }
  };
  *next++ = 0;
  repeat(origins_, cell_width_, across);
  repeat(origins_, cell_height_, down);
  repeat(origins_, columns_, cell_width_ * across);
  repeat(origins_, band_rows_, cell_height_ * down);
  repeat(origins_, band_images_, image_pitch_);
  next = taps_;
  *next++ = 0;
  repeat(taps_, c_.group_channels(), 1);
  repeat(taps_, c_.horizontal.size, c_.horizontal.dilation * c_.channels);
  repeat(taps_, c_.vertical.size, c_.vertical.dilation * row_pitch_);
}

Band Bands::operator[](Index index) const {
  const Index image = index / per_image_ * band_images_;
  const Index images = std::min(band_images_, c_.images - image);
  const Index first_row = index % per_image_ * band_rows_;
  const Index rows = std::min(band_rows_, rows_ - first_row);
  const Index top = first_row * cell_height_;
  const Index height = rows * cell_height_;
  return {.image = image,
          .images = images,
          .first_row = first_row,
          .rows = rows,
          .cells = images * rows * columns_,
          .first_pixel = (image * c_.vertical.output + top) * c_.horizontal.output,
          .pixels = images * height * c_.horizontal.output};
}

Index Bands::offset_in_place(const Band& band) const {
  return band.image * image_pitch_ +
         band.first_row * cell_height_ * c_.vertical.stride * row_pitch_;
}

// Calls visit(offset in the padded copy, offset in the input, count) for each row of the input.
template <class Visit>
void Bands::for_each_row(const Band& band, const Visit& visit) const {
  const Index margin = c_.horizontal.before * c_.channels;
  const Index input_pitch = c_.horizontal.input * c_.channels;
  const Index count = std::min(input_pitch, row_pitch_ - margin);
  const Index top = c_.vertical.position(band.first_row * cell_height_, 0);
  const Index end = std::min(top + c_.vertical.reach(band.rows * cell_height_), c_.vertical.input);
  for (Index i = 0; i < band.images; ++i) {
    for (Index row = std::max<Index>(top, 0); row < end; ++row) {
      visit(i * image_pitch_ + (row - top) * row_pitch_ + margin,
            ((band.image + i) * c_.vertical.input + row) * input_pitch, count);
    }
  }
}

const float* Bands::input(const Band& band, const float* x, float* padded) const {
  if (!is_padded_) return x + offset_in_place(band);
  float* written = padded;
  for_each_row(band, [&](Index target, Index source, Index count) {
    std::fill(written, padded + target, 0.F);
    written = std::copy_n(x + source, count, padded + target);
  });
  std::fill(written, padded + band.images * image_pitch_, 0.F);
  return padded;
}

float* Bands::start_gradient(const Band& band, bool clears, float* dx, float* padded) const {
  if (clears && band.first_row == 0)
    std::fill_n(dx + band.image * c_.image_size(), band.images * c_.image_size(), 0.F);
  if (!is_padded_) return dx + offset_in_place(band);
  std::fill_n(padded, band.images * image_pitch_, 0.F);
  return padded;
}

void Bands::finish_gradient(const Band& band, const float* padded, float* dx) const {
  if (!is_padded_) return;
  for_each_row(band, [&](Index source, Index target, Index count) {
    map_binary(Math::add, dx + target, padded + source, dx + target, count);
  });
}

const Index* even_offsets(Kernel& k, Index count, Index step) {
  auto* offsets = k.scratch<Index>(count);
  for (Index i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

Index band_pixels(const Convolution& c, Index workers) {
  // In floats. Weights that do not stay in the second-level cache are read again for each band.
  constexpr Index first_level = 6 * Index{1024};
  constexpr Index second_level = 256 * Index{1024};
  const Index room = 2 * c.depth() * c.filters > second_level ? second_level : first_level;
  const Index inputs = c.channels * std::min(c.taps(), c.vertical.stride * c.horizontal.stride);
  const Index in_cache = std::clamp<Index>(room / (inputs + c.filters), 96, 512);
  return std::min(in_cache, ceil_div(c.pixels(), workers));
}

}  // namespace switchyard::detail
