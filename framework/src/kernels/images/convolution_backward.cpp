// The tuned backward pass. Each worker takes a fixed run of bands, and finds all three gradients of
// a band while it is in the cache. The workers' sums for the weights are then added in order.
#include "core/memory.hpp"
#include "kernels/accumulate.hpp"
#include "kernels/images/band_math.hpp"
#include "kernels/images/band_products.hpp"
#include "kernels/images/methods.hpp"

namespace switchyard::detail {
namespace {

void add_to(float* sums, const float* terms, Index count) {
  map_binary(BinaryMath::add, {sums}, {terms}, sums, 1, count);
}

Index packed_size(const Convolution& c) {
  return c.groups * panels_size(c.group_filters(), c.depth());
}

void pack(const Convolution& c, const float* weights, float* packed) {
  for (Index group = 0; group < c.groups; ++group) {
    pack_panels(weights + group * c.group_filters(), c.group_filters(), c.depth(), 1, c.filters,
                packed + group * panels_size(c.group_filters(), c.depth()));
  }
}

class DepthwiseMethod : public BackwardMethod {
 public:
  explicit DepthwiseMethod(const Sweep& sweep) : BackwardMethod(sweep) {}

  void add_band(const BandWork& work) const override {
    const Windows windows{bands_.origins(), work.band.cells, bands_.taps(), c_.taps(), c_.channels};
    if (work.x != nullptr) depthwise_weight_gradient(windows, work.x, work.dz, work.weight_sums);
    if (work.dx != nullptr)
      depthwise_input_gradient(windows, sweep_.data.weights, work.dz, work.dx);
  }
};

// The weights' gradient is the forward product with its two tables swapped. The input's is dz times
// the transposed weights, for a few pixels at a time, added back to their windows.
class DenseMethod : public BackwardMethod {
 public:
  explicit DenseMethod(const Sweep& sweep)
      : BackwardMethod(sweep),
        packed_(sweep.data.packed),
        pixel_offsets_(even_offsets(sweep.kernel, pixels_at_once, c_.filters)),
        filter_offsets_(even_offsets(sweep.kernel, c_.group_filters(), 1)),
        unpooled_(per_worker<float>(
            c_.pool_area() > 1 ? bands_.most_cells() * c_.pool_area() * c_.filters : 0)),
        terms_(per_worker<float>(sweep.data.dx != nullptr ? pixels_at_once * c_.depth() : 0)) {
    if (sweep.data.dx == nullptr || packed_ != nullptr) return;
    auto* packed = sweep.kernel.scratch<float>(packed_size(c_));
    pack(c_, sweep.data.weights, packed);
    packed_ = packed;
  }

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
      scatter_windows(
          {bands_.origins() + first, count, bands_.taps(), c_.taps(), c_.group_channels()},
          terms_[work.worker], work.dx + group * c_.group_channels());
    }
  }

  const float* packed_;
  const Index* pixel_offsets_;
  const Index* filter_offsets_;
  PerWorker<float> unpooled_, terms_;
};

}  // namespace

void transpose_matrix(const float* source, Index rows, Index columns, float* target) {
  constexpr Index block = 16;
  for (Index first = 0; first < rows; first += block) {
    const Index end = std::min(rows, first + block);
    for (Index j = 0; j < columns; ++j) {
      for (Index i = first; i < end; ++i) target[j * rows + i] = source[i * columns + j];
    }
  }
}

Sweep::Sweep(const Convolution& convolution, const ConvolutionBackward<float>& operands,
             Index cell_height, Index cell_width,
             Index (*pixels)(const Convolution&, Index workers), Kernel& k)
    : c(convolution),
      data(operands),
      kernel(k),
      bands(c, cell_height, cell_width, pixels(c, workers_for(c, 4, k.threads())), k),
      // Bands of one image add to the same rows of dx, so one worker takes them all.
      grain(data.dx != nullptr ? bands.per_image() : 1),
      workers(std::min<Index>(workers_for(c, 4, k.threads()), bands.count() / grain)) {}

// Takes the gradient back through the activation.
BandWork BackwardMethod::start(const Band& band, Index worker, float* space) const {
  const ConvolutionBackward<float>& data = sweep_.data;
  const Index first = band.first_pixel / c_.pool_area();
  const Index count = band.pixels / c_.pool_area();
  const float* dy = data.dy + first * c_.filters;
  const float* dz = space;
  if (c_.activation != FusedActivation::none) {
    map_binary(gradient_math_of(c_.activation), {dy}, {data.y + first * c_.filters}, space, 1,
               count * c_.filters);
  } else if (c_.is_depthwise() || c_.group_filters() % widest_vector == 0) {
    dz = dy;
  } else {
    // The product reads whole vectors, and the last of them would reach beyond dy.
    std::copy_n(dy, count * c_.filters, space);
  }
  BandWork work{band, worker, dz, nullptr, nullptr, nullptr, nullptr};
  if (data.choices != nullptr) work.choices = data.choices + first * choices_stride(c_.filters);
  return work;
}

void BackwardMethod::run() const {
  const ConvolutionBackward<float>& data = sweep_.data;
  const Index weights = data.dweights != nullptr ? weight_sum_count() : 0;
  const auto sums = per_worker<float>(weights + c_.filters);  // Then one band's for the bias.
  const auto bias_totals = per_worker<double>(c_.filters);
  const auto dz = per_worker<float>(bands_[0].pixels / c_.pool_area() * c_.filters);
  const auto padded_x = per_worker<float>(data.dweights != nullptr ? bands_.padded_size() : 0);
  const auto padded_dx = per_worker<float>(data.dx != nullptr ? bands_.padded_size() : 0);
  const auto first_band = [&](Index worker) {
    return bands_.count() / sweep_.grain * worker / sweep_.workers * sweep_.grain;
  };
  sweep_.kernel.threads().for_each(sweep_.workers, [&](Index worker, int /*lane*/) {
    std::fill_n(sums[worker], weights, 0.F);
    std::fill_n(bias_totals[worker], c_.filters, 0);
    for (Index index = first_band(worker); index < first_band(worker + 1); ++index) {
      const Band band = bands_[index];
      BandWork work = start(band, worker, dz[worker]);
      if (data.dbias != nullptr) {
        float* band_sums = sums[worker] + weights;
        sum_columns(work.dz, band.pixels / c_.pool_area(), c_.filters, c_.filters, band_sums);
        add_to_totals(bias_totals[worker], band_sums, c_.filters);
      }
      work.weight_sums = sums[worker];
      if (data.dweights != nullptr) work.x = bands_.input(band, data.x, padded_x[worker]);
      if (data.dx != nullptr) work.dx = bands_.start_gradient(band, data.dx, padded_dx[worker]);
      add_band(work);
      if (data.dx != nullptr) bands_.finish_gradient(band, padded_dx[worker], data.dx);
    }
  });
  for (Index worker = 1; worker < sweep_.workers; ++worker) {
    add_to(sums[0], sums[worker], weights);
    add_to_totals(bias_totals[0], bias_totals[worker], c_.filters);
  }
  if (data.dbias != nullptr) convert(bias_totals[0], float64, data.dbias, float32, c_.filters);
  if (data.dweights != nullptr) finish_weights(sums[0], data.dweights);
}

void tuned_convolution(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k) {
  if (suits_winograd(c) && c.pool_area() == 1 && data.packed == nullptr)
    return find_winograd_gradients(c, data, k);
  const Sweep sweep(c, data, c.pool_height, c.pool_width, band_pixels, k);
  if (suits_sparse_gradients(sweep)) return find_sparse_gradients(sweep);
  if (c.is_depthwise()) return DepthwiseMethod(sweep).run();
  DenseMethod(sweep).run();
}

std::shared_ptr<const void> pack_for_backward(const Convolution& c, const float* weights) {
  std::shared_ptr<void> packed = allocate(packed_size(c) * bytes_of(float32));
  pack(c, weights, static_cast<float*>(packed.get()));
  return packed;
}

}  // namespace switchyard::detail
