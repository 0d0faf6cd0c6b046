// 3x3 convolution by Winograd's method, forward and backward, in cells of 2x2 pixels.
#include "kernels/images/band_products.hpp"
#include "kernels/images/methods.hpp"
#include "kernels/images/winograd_transforms.hpp"

namespace switchyard::detail {
namespace {

constexpr Index most_cells_at_once = 48;

Index winograd_band_pixels(const Convolution& c, Index workers) {
  return std::min(4 * most_cells_at_once, ceil_div(c.pixels(), workers));
}

// Planes a power of two apart would compete for the same cache sets.
Index plane_stride(Index rows, Index columns) {
  return (panels_size(rows, columns) / widest_vector | 1) * widest_vector;
}

// Calls visit(first cell, cells) on even parts of a band.
template <class Visit>
void for_parts(const Band& band, const Visit& visit) {
  const Index parts = ceil_div(band.cells, most_cells_at_once);
  for (Index part = 0; part < parts; ++part) {
    const Index first = band.cells * part / parts;
    visit(first, band.cells * (part + 1) / parts - first);
  }
}

// `rows` and `columns` are the offsets of those of `a`.
void multiply_planes(const Planes& a, const Index* rows, const Index* columns, const float* packed,
                     const Planes& result) {
  for (Index i = 0; i < winograd_planes; ++i) {
    gathered_product({.rows = a.rows,
                      .columns = result.columns,
                      .depth = a.columns,
                      .a = a.data + i * a.stride,
                      .row_offsets = rows,
                      .depth_offsets = columns,
                      .b = packed + i * panels_size(a.columns, result.columns),
                      .c = result.data + i * result.stride,
                      .c_stride = result.row_stride()});
  }
}

class WinogradMethod : public BackwardMethod {
 public:
  explicit WinogradMethod(const Sweep& sweep)
      : BackwardMethod(sweep),
        most_cells_(std::min(most_cells_at_once, bands_.most_cells())),
        input_rows_(even_offsets(sweep.kernel, most_cells_, round_up(c_.channels, widest_vector))),
        output_rows_(even_offsets(sweep.kernel, most_cells_, round_up(c_.filters, widest_vector))),
        columns_(even_offsets(sweep.kernel, std::max(c_.channels, c_.filters), 1)),
        inputs_(per_worker<float>(winograd_planes * plane_stride(most_cells_, c_.channels))),
        outputs_(per_worker<float>(winograd_planes * plane_stride(most_cells_, c_.filters))) {
    if (sweep.data.dx == nullptr) return;
    const Index tap_size = c_.channels * c_.filters;
    auto* space = sweep.kernel.scratch<float>(winograd_packing_space(c_.filters, c_.channels));
    auto* transposed = sweep.kernel.scratch<float>(c_.taps() * tap_size);
    for (Index first = 0; first < c_.taps() * tap_size; first += tap_size)
      transpose_matrix(sweep.data.weights + first, c_.channels, c_.filters, transposed + first);
    packed_ = sweep.kernel.scratch<float>(winograd_packed_size(c_.filters, c_.channels));
    pack_for_winograd(transposed, c_.filters, c_.channels, space, packed_);
  }

  Index weight_sum_count() const override {
    return winograd_planes * plane_stride(c_.channels, c_.filters);
  }

  void finish_weights(float* sums, float* dweights) const override {
    winograd_weight_gradients(planes(sums, c_.channels, c_.channels, c_.filters), dweights);
  }

  void add_band(const BandWork& work) const override {
    for_parts(work.band, [&](Index first, Index cells) {
      const Planes inputs = planes(inputs_[work.worker], most_cells_, cells, c_.channels);
      const Planes outputs = planes(outputs_[work.worker], most_cells_, cells, c_.filters);
      const Index* origins = bands_.origins() + 4 * first;
      std::array<Index, 4 * most_cells_at_once> targets;
      bands_.locate(work.band, first, cells, targets.data());
      winograd_output_gradients(work.dz, targets.data(), outputs);
      if (work.x != nullptr) {
        winograd_inputs(work.x, origins, bands_.row_pitch(), inputs);
        add_weight_sums(inputs, outputs,
                        planes(work.weight_sums, c_.channels, c_.channels, c_.filters));
      }
      if (work.dx == nullptr) return;
      multiply_planes(outputs, output_rows_, columns_, packed_, inputs);
      winograd_input_gradients(inputs, origins, bands_.row_pitch(), work.dx);
    });
  }

 private:
  static Planes planes(float* data, Index most_rows, Index rows, Index columns) {
    return {data, plane_stride(most_rows, columns), rows, columns};
  }

  void add_weight_sums(const Planes& inputs, const Planes& outputs, const Planes& sums) const {
    for (Index i = 0; i < winograd_planes; ++i) {
      gathered_product({.rows = sums.rows,
                        .columns = sums.columns,
                        .depth = inputs.rows,
                        .a = inputs.data + i * inputs.stride,
                        .row_offsets = columns_,
                        .depth_offsets = input_rows_,
                        .b = outputs.data + i * outputs.stride,
                        .b_stride = outputs.row_stride(),
                        .c = sums.data + i * sums.stride,
                        .c_stride = sums.row_stride(),
                        .accumulate = true});
    }
  }

  Index most_cells_;
  const Index* input_rows_;
  const Index* output_rows_;
  const Index* columns_;
  PerWorker<float> inputs_, outputs_;
  float* packed_ = nullptr;  // The weights, with channels and filters swapped.
};

}  // namespace

// With fewer channels or filters, the transforms cost more than the products that they save.
bool suits_winograd(const Convolution& c) {
  const auto is_plain = [](const Window& w) {
    return w.size == 3 && w.stride == 1 && w.dilation == 1;
  };
  return is_plain(c.vertical) && is_plain(c.horizontal) && c.groups == 1 && c.channels >= 16 &&
         c.filters >= 16 && (c.pool_area() == 1 || (c.pool_height == 2 && c.pool_width == 2));
}

Index winograd_packed_size(Index rows, Index columns) {
  return winograd_planes * panels_size(rows, columns);
}

Index winograd_packing_space(Index rows, Index columns) {
  return winograd_planes * plane_stride(rows, columns);
}

void pack_for_winograd(const float* weights, Index rows, Index columns, float* space,
                       float* packed) {
  const Planes planes{space, plane_stride(rows, columns), rows, columns};
  winograd_weights(weights, planes);
  for (Index i = 0; i < winograd_planes; ++i) {
    pack_panels(space + i * planes.stride, rows, columns, planes.row_stride(), 1,
                packed + i * panels_size(rows, columns));
  }
}

void convolve_by_winograd(const Convolution& c, const ConvolutionForward<float>& data,
                          Threads& threads, Kernel& k) {
  const Index workers = threads.count();
  const Bands bands(c, 2, 2, winograd_band_pixels(c, workers), k);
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
    float* y = data.y + band.first_pixel / c.pool_area() * c.filters;
    for_parts(band, [&](Index first, Index cells) {
      const Planes inputs{input_planes[worker], input_stride, cells, c.channels};
      const Planes sums{sum_planes[worker], sum_stride, cells, c.filters};
      winograd_inputs(x, bands.origins() + 4 * first, bands.row_pitch(), inputs);
      // The taps start 0, 1, 2, ..., and so serve as the offsets of the channels.
      multiply_planes(inputs, rows, bands.taps(), data.packed, sums);
      if (pools) {
        winograd_outputs(sums, data.bias, data.bounds, pool_targets, unpooled[worker]);
        pool_and_activate(c, data, unpooled[worker], band.first_pixel / 4 + first, cells);
      } else {
        std::array<Index, 4 * most_cells_at_once> targets;
        bands.locate(band, first, cells, targets.data());
        winograd_outputs(sums, data.bias, data.bounds, targets.data(), y);
      }
    });
    if (!pools) finish_region(c, data, {band.first_pixel, band.pixels, 0, c.filters});
  });
}

void find_winograd_gradients(const Convolution& c, const ConvolutionBackward<float>& data,
                             Kernel& k) {
  const Sweep sweep(c, data, 2, 2, winograd_band_pixels, k);
  WinogradMethod(sweep).run();
}

}  // namespace switchyard::detail
