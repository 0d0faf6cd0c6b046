// The tuned forward pass: each band is convolved, pooled and activated while it is in the cache.
#include "core/memory.hpp"
#include "kernels/images/band_math.hpp"
#include "kernels/images/band_products.hpp"
#include "kernels/images/bands.hpp"
#include "kernels/images/convolution.hpp"

namespace switchyard::detail {
namespace {

// With fewer channels or filters, the transforms cost more than the products that they save.
bool suits_winograd(const Convolution& c) {
  const auto is_plain = [](const Window& w) {
    return w.size == 3 && w.stride == 1 && w.dilation == 1;
  };
  return is_plain(c.vertical) && is_plain(c.horizontal) && c.groups == 1 && c.channels >= 16 &&
         c.filters >= 16 && (c.pool_area() == 1 || (c.pool_height == 2 && c.pool_width == 2));
}

// Planes a power of two apart would compete for the same cache sets.
Index plane_stride(Index rows, Index columns) {
  return (panels_size(rows, columns) / widest_vector | 1) * widest_vector;
}

Index packed_size(const Convolution& c) {
  if (suits_winograd(c)) return winograd_planes * panels_size(c.channels, c.filters);
  return c.groups * panels_size(c.depth(), c.group_filters());
}

Index packing_space(const Convolution& c) {
  return suits_winograd(c) ? winograd_planes * plane_stride(c.channels, c.filters) : 0;
}

void pack(const Convolution& c, const float* weights, float* space, float* packed) {
  if (suits_winograd(c)) {
    const Planes planes{space, plane_stride(c.channels, c.filters), c.channels, c.filters};
    winograd_weights(weights, planes);
    for (Index i = 0; i < winograd_planes; ++i) {
      pack_panels(space + i * planes.stride, c.channels, c.filters, planes.row_stride(), 1,
                  packed + i * panels_size(c.channels, c.filters));
    }
    return;
  }
  for (Index group = 0; group < c.groups; ++group) {
    pack_panels(weights + group * c.group_filters(), c.depth(), c.group_filters(), c.filters, 1,
                packed + group * panels_size(c.depth(), c.group_filters()));
  }
}

void activate_in_place(FusedActivation activation, float* y, Index count) {
  if (activation != FusedActivation::none) map_unary(unary_math_of(activation), y, y, count);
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

void convolve_directly(const Convolution& c, const ConvolutionForward<float>& data,
                       Threads& threads, Kernel& k) {
  const Bands bands(c, c.pool_height, c.pool_width, band_pixels(c, threads.count()), k);
  const bool pools = c.pool_area() > 1;
  const bool fuses_relu = c.activation == FusedActivation::relu && !pools && !c.is_depthwise();
  const PerWorker<float> padded(k, threads.count(), bands.padded_size());
  const PerWorker<float> unpooled(k, threads.count(),
                                  pools ? bands.most_cells() * c.pool_area() * c.filters : 0);
  threads.for_each(bands.count(), [&](Index index, int worker) {
    const Band band = bands[index];
    const Index pixels = band.cells * c.pool_area();
    const float* x = bands.input(band, data.x, padded[worker]);
    float* z = pools ? unpooled[worker] : data.y + band.first_cell * c.filters;
    if (c.is_depthwise()) {
      depthwise_forward({bands.origins(), pixels, bands.taps(), c.taps(), c.channels}, x,
                        data.weights, data.bias, z);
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
                        .relu = fuses_relu});
    }
    if (pools) return pool_and_activate(c, data, z, band.first_cell, band.cells);
    if (!fuses_relu) activate_in_place(c.activation, z, pixels * c.filters);
  });
}

// Where the four pixels of each 2x2 cell go in the result; -1 for those beyond the edge.
void locate_cells(const Convolution& c, Index first_cell, Index cells, Index* targets) {
  const Index height = c.vertical.output;
  const Index width = c.horizontal.output;
  const Index columns = ceil_div(width, 2);
  for (Index cell = first_cell; cell < first_cell + cells; ++cell) {
    const Index image = cell / columns / ceil_div(height, 2);
    const Index top = cell / columns % ceil_div(height, 2) * 2;
    const Index left = cell % columns * 2;
    for (Index row = top; row < top + 2; ++row) {
      for (Index column = left; column < left + 2; ++column) {
        const bool is_inside = row < height && column < width;
        *targets++ = is_inside ? ((image * height + row) * width + column) * c.filters : -1;
      }
    }
  }
}

void convolve_by_winograd(const Convolution& c, const ConvolutionForward<float>& data,
                          Threads& threads, Kernel& k) {
  constexpr Index most_cells_at_once = 48;
  const Index workers = threads.count();
  const Bands bands(c, 2, 2, std::min(4 * most_cells_at_once, ceil_div(c.pixels(), workers)), k);
  const Index most_cells = std::min(most_cells_at_once, bands.most_cells());
  const bool pools = c.pool_area() > 1;
  const Index input_stride = plane_stride(most_cells, c.channels);
  const Index sum_stride = plane_stride(most_cells, c.filters);
  const Index* rows = even_offsets(k, most_cells, round_up(c.channels, widest_vector));
  const Index* pool_targets = even_offsets(k, 4 * most_cells, c.filters);
  const PerWorker<float> padded(k, workers, bands.padded_size());
  const PerWorker<float> input_planes(k, workers, winograd_planes * input_stride);
  const PerWorker<float> sum_planes(k, workers, winograd_planes * sum_stride);
  const PerWorker<float> unpooled(k, workers, pools ? 4 * most_cells * c.filters : 0);

  threads.for_each(bands.count(), [&](Index index, int worker) {
    const Band band = bands[index];
    const float* x = bands.input(band, data.x, padded[worker]);
    const Index parts = ceil_div(band.cells, most_cells);
    for (Index part = 0; part < parts; ++part) {
      const Index first = band.cells * part / parts;
      const Index cells = band.cells * (part + 1) / parts - first;
      const Planes inputs{input_planes[worker], input_stride, cells, c.channels};
      const Planes sums{sum_planes[worker], sum_stride, cells, c.filters};
      winograd_inputs(x, bands.origins() + 4 * first, bands.row_pitch(), inputs);
      for (Index i = 0; i < winograd_planes; ++i) {
        gathered_product({.rows = cells,
                          .columns = c.filters,
                          .depth = c.channels,
                          .a = inputs.data + i * inputs.stride,
                          .row_offsets = rows,
                          .depth_offsets = bands.taps(),  // These start 0, 1, 2, ...
                          .b = data.packed + i * panels_size(c.channels, c.filters),
                          .c = sums.data + i * sums.stride,
                          .c_stride = sums.row_stride()});
      }
      if (pools) {
        winograd_outputs(sums, data.bias, pool_targets, unpooled[worker]);
        pool_and_activate(c, data, unpooled[worker], band.first_cell + first, cells);
      } else {
        std::array<Index, 4 * most_cells_at_once> targets;
        locate_cells(c, band.first_cell + first, cells, targets.data());
        winograd_outputs(sums, data.bias, targets.data(), data.y);
      }
    }
    if (pools) return;
    const Index top = 2 * band.first_row;
    const Index height = std::min(2 * band.rows, c.vertical.output - top);
    const Index row_size = c.horizontal.output * c.filters;
    activate_in_place(c.activation, data.y + (band.image * c.vertical.output + top) * row_size,
                      band.images * height * row_size);
  });
}

}  // namespace

void tuned_convolution(const Convolution& c, const ConvolutionForward<float>& data, Kernel& k) {
  ConvolutionForward<float> ready = data;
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
