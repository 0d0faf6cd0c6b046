// The tuned forward pass: each band is convolved, pooled and activated while it is in the cache.
#include "core/memory.hpp"
#include "kernels/images/band_math.hpp"
#include "kernels/images/band_products.hpp"
#include "kernels/images/methods.hpp"
#include "kernels/images/winograd.hpp"
#include "kernels/product.hpp"

namespace switchyard::detail {
namespace {

Index packed_size(const Convolution& c) {
  if (suits_winograd(c)) return winograd_packed_size(c);
  return c.groups * panels_size(c.depth(), c.group_filters());
}

void pack(const Convolution& c, const float* weights, float* packed) {
  if (suits_winograd(c)) return pack_for_winograd(c, weights, packed);
  for (Index group = 0; group < c.groups; ++group) {
    pack_matrix({weights + group * c.group_filters(), c.filters}, c.depth(), c.group_filters(),
                packed + group * panels_size(c.depth(), c.group_filters()));
  }
}

void convolve_directly(const Convolution& c, const ConvolutionForward<float>& data,
                       Threads& threads, Kernel& k) {
  const Bands bands(c, band_pixels(c, threads.count()), k);
  const bool pools = c.pool_area() > 1;
  const PerWorker<float> padded(k, threads.count(), bands.padded_size());
  const PerWorker<float> unpooled(k, threads.count(),
                                  pools ? bands.most_cells() * c.pool_area() * c.filters : 0);
  threads.for_each(bands.count(), [&](Index index, int worker) {
    const Band band = bands[index];
    const Index first = band.first_pixel / c.pool_area();
    const float* x = bands.input(band, data.x, padded[worker]);
    float* y = data.y + first * c.filters;
    float* z = pools ? unpooled[worker] : y;
    for (Index group = 0; group < c.groups; ++group) {
      const Index filter = group * c.group_filters();
      gathered_product({.rows = band.pixels,
                        .columns = c.group_filters(),
                        .depth = c.depth(),
                        .a = x + group * c.group_channels(),
                        .row_offsets = bands.origins(),
                        .depth_offsets = bands.taps(),
                        .b = data.packed + group * panels_size(c.depth(), c.group_filters()),
                        .c = z + filter,
                        .c_stride = c.filters,
                        .bias = data.bias != nullptr ? data.bias + filter : nullptr,
                        .bounds = pools ? Bounds{} : data.bounds});
    }
    // Every activation rises with its input, so it can wait until only the greatest values are
    // left.
    if (pools) {
      choose_greatest(
          {band.cells, c.pool_area(), c.filters}, z, data.bounds, y,
          data.choices != nullptr ? data.choices + first * choices_stride(c.filters) : nullptr);
    }
    finish_region(c, data, {first, band.cells, 0, c.filters});
  });
}

void convolve_by_winograd(const Convolution& c, const ConvolutionForward<float>& data,
                          const float* lasting, Threads& threads, Kernel& k) {
  const WinogradPass pass(c, data.packed, lasting, threads.count(), threads.count(), k);
  threads.for_each(pass.tasks(c.images),
                   [&](Index task, int worker) { pass.run(data, c.images, task, worker); });
}

}  // namespace

void tuned_convolution(const Convolution& c, const ConvolutionForward<float>& data, Kernel& k) {
  ConvolutionForward<float> ready = with_relu_as_bounds(c, data);
  const auto threads_for = [&](Index flops_per_term) -> Threads& {
    return workers_for(c, flops_per_term, k.threads()) > 1 ? k.threads() : Threads::serial();
  };
  // A depthwise term takes about as long as four of a product.
  if (c.is_depthwise()) return convolve_depthwise(c, ready, threads_for(8));
  if (data.packed == nullptr) {
    auto* packed = k.scratch<float>(packed_size(c));
    pack(c, data.weights, packed);
    ready.packed = packed;
  }
  if (!suits_winograd(c)) return convolve_directly(c, ready, threads_for(2), k);
  const bool has_lasting = data.packed != nullptr && winograd_lasting_size(c) > 0;
  convolve_by_winograd(c, ready, has_lasting ? data.packed + packed_size(c) : nullptr,
                       threads_for(1), k);
}

std::shared_ptr<const void> pack_for_forward(const Convolution& c, const float* weights) {
  if (c.is_depthwise()) return nullptr;
  const Index lasting = winograd_lasting_size(c);
  const Index bytes = (packed_size(c) + lasting) * bytes_of(float32);
  std::shared_ptr<void> memory = allocate(bytes);
  ask_for_pages_now(memory.get(), bytes);
  auto* packed = static_cast<float*>(memory.get());
  pack(c, weights, packed);
  if (lasting > 0) transform_lasting_weights(c, packed, packed + packed_size(c));
  return memory;
}

}  // namespace switchyard::detail
