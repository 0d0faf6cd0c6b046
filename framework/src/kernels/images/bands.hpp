#pragma once
// A convolution cut into pieces that fit the cache. Term k of output pixel p of a band is at
// input[origins[p] + taps[k]], so two small tables stand in for an im2col matrix.

#include "kernels/images/geometry.hpp"
#include "kernels/kernel.hpp"

namespace switchyard::detail {

// Some rows of cells of one image, or some whole images. A cell is one pool of output pixels.
struct Band {
  Index image, images;
  Index first_row, rows;
  Index cells;
  Index first_pixel, pixels;  // Counted over the batch.
};

class Bands {
 public:
  // Bands have about `wanted_pixels` output pixels.
  Bands(const Convolution& c, Index wanted_pixels, Kernel& k);

  Index count() const { return ceil_div(c_.images, band_images_) * per_image_; }
  // Each run of this many bands reads images that no other band reads.
  Index per_image() const { return per_image_; }
  Band operator[](Index index) const;
  Index most_cells() const { return band_images_ * band_rows_ * columns_; }

  // Pixels are listed cell by cell. The taps are those of the first group of channels.
  const Index* origins() const { return origins_; }
  const Index* taps() const { return taps_; }

  // The floats of a band's input with its padding; 0 if there is none, and it is read in place.
  Index padded_size() const { return is_padded_ ? band_images_ * image_pitch_ : 0; }
  // Where the tables apply: in `x`, or in a copy that is made in `padded`.
  const float* input(const Band& band, const float* x, float* padded) const;
  // The same for adding to the input's gradient, which `finish_gradient` then completes.
  // Without `clears`, all of it must be overwritten.
  float* start_gradient(const Band& band, bool clears, float* dx, float* padded) const;
  void finish_gradient(const Band& band, const float* padded, float* dx) const;

 private:
  void fill_tables();
  Index offset_in_place(const Band& band) const;
  template <class Visit>
  void for_each_row(const Band& band, const Visit& visit) const;

  const Convolution& c_;
  Index cell_height_, cell_width_;
  Index rows_, columns_;  // Of cells, in an image.
  Index band_images_, band_rows_, per_image_;
  bool is_padded_;
  Index row_pitch_, image_pitch_;
  Index* origins_;
  Index* taps_;
};

// Scratch memory with a part for each worker, on cache lines of its own. A vector may be read
// across the end of a part.
template <class T>
class PerWorker {
 public:
  PerWorker() = default;
  PerWorker(Kernel& k, Index workers, Index size)
      : stride_(round_up(size, widest_vector) + widest_vector),
        memory_(size > 0 ? k.scratch<T>(workers * stride_) : nullptr) {}

  T* operator[](Index worker) const {
    return memory_ != nullptr ? memory_ + worker * stride_ : nullptr;
  }

 private:
  Index stride_ = 0;
  T* memory_ = nullptr;
};

// The offsets 0, step, 2 * step, ... in scratch memory.
const Index* even_offsets(Kernel& k, Index count, Index step);

// Enough pixels to pay for a pass over the weights, few enough to stay near the first-level cache,
// and no more than one worker's share.
Index band_pixels(const Convolution& c, Index workers);

// Of a convolution with these many flops for each term, such as 2 for the forward pass.
inline int workers_for(const Convolution& c, Index flops_per_term, const Threads& threads) {
  return threads.count_for(flops_per_term * c.pixels() * c.depth() * c.filters);
}

}  // namespace switchyard::detail
