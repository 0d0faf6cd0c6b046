// The tuned forward pass: each band is convolved, pooled and activated while it is in the cache.
#include "core/memory.hpp"
#include "kernels/images/band_math.hpp"
#include "kernels/images/band_products.hpp"
#include "kernels/images/methods.hpp"

namespace switchyard::detail {
namespace {

Index packed_size(const Convolution& c) {
  if (suits_winograd(c)) return winograd_packed_size(c.channels, c.filters);
  return c.groups * panels_size(c.depth(), c.group_filters());
}

Index packing_space(const Convolution& c) {
  return suits_winograd(c) ? winograd_packing_space(c.channels, c.filters) : 0;
}

void pack(const Convolution& c, const float* weights, float* space, float* packed) {
  if (suits_winograd(c)) return pack_for_winograd(weights, c.channels, c.filters, space, packed);
  for (Index group = 0; group < c.groups; ++group) {
    pack_panels(weights + group * c.group_filters(), c.depth(), c.group_filters(), c.filters, 1,
                packed + group * panels_size(c.depth(), c.group_filters()));
  }
}

void convolve_directly(const Convolution& c, const ConvolutionForward<float>& data,
                       Threads& threads, Kernel& k) {
  const Bands bands(c, c.pool_height, c.pool_width, band_pixels(c, threads.count()), k);
  const bool pools = c.pool_area() > 1;
  const PerWorker<float> padded(k, threads.count(), bands.padded_size());
  const PerWorker<float> unpooled(k, threads.count(),
                                  pools ? bands.most_cells() * c.pool_area() * c.filters : 0);
  threads.for_each(bands.count(), [&](Index index, int worker) {
    const Band band = bands[index];
    const Index pixels = band.pixels;
    const float* x = bands.input(band, data.x, padded[worker]);
    float* z = pools ? unpooled[worker] : data.y + band.first_pixel * c.filters;
    if (c.is_depthwise()) {
      depthwise_forward({bands.origins(), pixels, bands.taps(), c.taps(), c.channels}, x,
                        data.weights, data.bias, data.bounds, z);
    }
    for (Index group = 0; group < c.groups && !c.is_depthwise(); ++group) {
      const Index filter = group * c.group_filters();
      gathered_product({.rows = pixels,
                        .columns = c.group_filters(),
                        .depth = c.depth(),
                        .a = x + group * c.group_channels(),
                        .row_offsets = bands.origins(),
                        .depth_offsets = bands.taps(),
                        .b = data.packed + group * panels_size(c.depth(), c.group_filters()),
                        .c = z + filter,
                        .c_stride = c.filters,
                        .bias = data.bias != nullptr ? data.bias + filter : nullptr,
                        .bounds = data.bounds});
    }
    if (pools) return pool_and_activate(c, data, z, band.first_pixel / c.pool_area(), band.cells);
    finish_region(c, data, {band.first_pixel, pixels, 0, c.filters});
  });
}

void activate_in_place(FusedActivation activation, float* y, Index count) {
  if (activation != FusedActivation::none) map_unary(unary_math_of(activation), y, y, count);
}

}  // namespace

void finish_region(const Convolution& c, const ConvolutionForward<float>& data,
                   const Region& region) {
  float* y = data.y + region.first_row * c.filters + region.first_column;
  if (data.finisher != nullptr) return data.finisher->finish(region, y, c.filters);
  if (c.activation == FusedActivation::none || c.activation == FusedActivation::relu) return;
  if (region.columns == c.filters)
    return activate_in_place(c.activation, y, region.rows * c.filters);
  for (Index row = 0; row < region.rows; ++row)
    activate_in_place(c.activation, y + row * c.filters, region.columns);
}

// Every activation rises with its input, so it can wait until only the greatest values are left.
void pool_and_activate(const Convolution& c, const ConvolutionForward<float>& data, const float* z,
                       Index first_pool, Index pools) {
  float* y = data.y + first_pool * c.filters;
  choose_greatest(
      {pools, c.pool_area(), c.filters}, z, y,
      data.choices != nullptr ? data.choices + first_pool * choices_stride(c.filters) : nullptr);
  activate_in_place(c.activation, y, pools * c.filters);
}

void tuned_convolution(const Convolution& c, const ConvolutionForward<float>& data, Kernel& k) {
  ConvolutionForward<float> ready = data;
  if (c.activation == FusedActivation::relu && c.pool_area() == 1) ready.bounds.low = 0;
  if (data.packed == nullptr && !c.is_depthwise()) {
    auto* packed = k.scratch<float>(packed_size(c) + packing_space(c));
    pack(c, data.weights, packed + packed_size(c), packed);
    ready.packed = packed;
  }
  const bool by_winograd = suits_winograd(c);
  const bool is_shared = workers_for(c, by_winograd ? 1 : 2, k.threads()) > 1;
  Threads& threads = is_shared ? k.threads() : Threads::serial();
  (by_winograd ? convolve_by_winograd : convolve_directly)(c, ready, threads, k);
}

std::shared_ptr<const void> pack_for_forward(const Convolution& c, const float* weights) {
  if (c.is_depthwise()) return nullptr;
  std::shared_ptr<void> packed = allocate(packed_size(c) * bytes_of(float32));
  std::vector<float> space(packing_space(c));
  pack(c, weights, space.data(), static_cast<float*>(packed.get()));
  return packed;
}

}  // namespace switchyard::detail
