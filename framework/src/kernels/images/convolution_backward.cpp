// The tuned backward pass: the choice of a method, and the direct one.
#include "core/memory.hpp"
#include "kernels/images/band_math.hpp"
#include "kernels/images/band_products.hpp"
#include "kernels/images/methods.hpp"
#include "kernels/images/winograd.hpp"
#include "kernels/product.hpp"

namespace switchyard::detail {
namespace {

Index transposed_size(const Convolution& c) {
  return c.groups * panels_size(c.group_filters(), c.depth());
}

void pack_transposed(const Convolution& c, const float* weights, float* packed) {
  for (Index group = 0; group < c.groups; ++group) {
    pack_matrix({weights + group * c.group_filters(), c.filters, true}, c.group_filters(),
                c.depth(), packed + group * panels_size(c.group_filters(), c.depth()));
  }
}

// The weights' gradient is the forward product with its two tables swapped. The input's is dz times
// the transposed weights, for a few pixels at a time, added back to their windows.
class DenseMethod : public TablesMethod {
 public:
  DenseMethod(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k,
              const Bands& bands)
      : TablesMethod(c, data, k, bands),
        packed_(data.packed),
        pixel_offsets_(even_offsets(k, pixels_at_once, c_.filters)),
        filter_offsets_(even_offsets(k, c_.group_filters(), 1)),
        unpooled_(per_worker<float>(
            c_.pool_area() > 1 ? bands_.most_cells() * c_.pool_area() * c_.filters : 0)),
        terms_(per_worker<float>(data.dx != nullptr ? pixels_at_once * c_.depth() : 0)) {
    if (data.dx == nullptr || packed_ != nullptr) return;
    auto* packed = k.scratch<float>(transposed_size(c_));
    pack_transposed(c_, data.weights, packed);
    packed_ = packed;
  }

  bool overreads() const override { return c_.group_filters() % widest_vector != 0; }

  void add_band(const BandWork& work) const override {
    const Index pixels = work.band.pixels;
    const float* dz = work.dz;
    if (c_.pool_area() > 1) {
      spread_to_chosen({work.band.cells, c_.pool_area(), c_.filters}, dz, work.choices,
                       unpooled_[work.worker]);
      dz = unpooled_[work.worker];
    }
    for (Index group = 0; group < c_.groups; ++group) {
      const float* group_dz = dz + group * c_.group_filters();
      if (work.x != nullptr) add_weight_gradient(work, group, group_dz, pixels);
      if (work.dx != nullptr) add_input_gradient(work, group, group_dz, pixels);
    }
  }

 private:
  static constexpr Index pixels_at_once = 36;

  void add_weight_gradient(const BandWork& work, Index group, const float* dz, Index pixels) const {
    gathered_product({.rows = c_.depth(),
                      .columns = c_.group_filters(),
                      .depth = pixels,
                      .a = work.x + group * c_.group_channels(),
                      .row_offsets = bands_.taps(),
                      .depth_offsets = bands_.origins(),
                      .b = dz,
                      .b_stride = c_.filters,
                      .c = work.weight_sums + group * c_.group_filters(),
                      .c_stride = c_.filters,
                      .accumulate = true});
  }

  void add_input_gradient(const BandWork& work, Index group, const float* dz, Index pixels) const {
    for (Index first = 0; first < pixels; first += pixels_at_once) {
      const Index count = std::min(pixels_at_once, pixels - first);
      gathered_product({.rows = count,
                        .columns = c_.depth(),
                        .depth = c_.group_filters(),
                        .a = dz + first * c_.filters,
                        .row_offsets = pixel_offsets_,
                        .depth_offsets = filter_offsets_,
                        .b = packed_ + group * panels_size(c_.group_filters(), c_.depth()),
                        .c = terms_[work.worker],
                        .c_stride = c_.depth()});
      // The taps of a row are often adjacent, and then count as one.
      const Index run = c_.groups == 1 && c_.horizontal.dilation == 1 ? c_.horizontal.size : 1;
      scatter_windows({bands_.origins() + first, count, bands_.taps(), c_.taps() / run,
                       run * c_.group_channels()},
                      terms_[work.worker], !overwrites(c_), work.dx + group * c_.group_channels());
    }
  }

  const float* packed_;
  const Index* pixel_offsets_;
  const Index* filter_offsets_;
  PerWorker<float> unpooled_, terms_;
};

}  // namespace

void tuned_convolution(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k) {
  if (c.is_depthwise()) return find_depthwise_gradients(c, data, k);
  if (suits_winograd(c) && c.pool_area() == 1 && data.packed == nullptr)
    return find_winograd_gradients(c, data, k);
  const Bands bands(c, band_pixels(c, workers_for(c, 4, k.threads())), k);
  if (suits_sparse_gradients(c, bands)) return find_sparse_gradients(c, data, k, bands);
  DenseMethod(c, data, k, bands).run();
}

std::shared_ptr<const void> pack_for_backward(const Convolution& c, const float* weights) {
  std::shared_ptr<void> packed = allocate(transposed_size(c) * bytes_of(float32));
  pack_transposed(c, weights, static_cast<float*>(packed.get()));
  return packed;
}

}  // namespace switchyard::detail
