#pragma once
// Convolution by Winograd's method, for windows of 3x3 or 3x1.

#include "kernels/images/bands.hpp"
#include "kernels/images/convolution.hpp"
#include "kernels/images/winograd_transforms.hpp"

namespace switchyard::detail {

// The count and the size of the images do not matter to these two.
bool suits_winograd(const Convolution& c);
void pack_for_winograd(const Convolution& c, const float* weights, float* packed);
constexpr Index winograd_packed_size(const Convolution& c) {
  return c.vertical.size * c.horizontal.size * c.channels * round_up(c.filters, widest_vector);
}

// A few weights that serve many calls are also kept transformed, for the small images on which
// transforming them would count. The size is 0 for any others.
Index winograd_lasting_size(const Convolution& c);
void transform_lasting_weights(const Convolution& c, const float* packed, float* lasting);

// The forward pass, as tasks that each find some filters for a block of cells.
//
// Transformed weights are up to four times as large as the weights, and reading them from memory
// would take longer than the products. So they are made anew, a few at a time just before
// they are used, unless all of them fit the second-level cache.
class WinogradPass {
 public:
  // A batch has at most c.images images, and its tasks are shared by `sharers` of the workers.
  // `lasting` may be null.
  WinogradPass(const Convolution& c, const float* packed, const float* lasting, Index workers,
               Index sharers, Kernel& k);

  Index tasks(Index images) const { return blocks(images) * filter_parts_; }
  void run(const ConvolutionForward<float>& data, Index images, Index task, Index worker) const;

 private:
  Index blocks(Index images) const;
  void multiply(const Planes& inputs, Index filter, const Planes& sums, Index worker) const;

  Convolution c_;
  Cells cells_;
  const float* packed_;
  Index sharers_;
  Index most_cells_;
  Index filter_parts_;
  Index filters_at_once_;
  const float* kept_ = nullptr;  // All the weights, transformed.
  PerWorker<Patch> patches_;
  PerWorker<float> inputs_, sums_, weights_;
};

// Without pooling.
void find_winograd_gradients(const Convolution& c, const ConvolutionBackward<float>& data,
                             Kernel& k);

}  // namespace switchyard::detail
