// The tuned backward pass. Each worker takes a fixed run of bands, and finds all three gradients of
// a band while it is in the cache. The workers' sums for the weights are then added in order.
#include <limits>

#include "core/memory.hpp"
#include "kernels/images/band_math.hpp"
#include "kernels/images/band_products.hpp"
#include "kernels/images/bands.hpp"
#include "kernels/images/convolution.hpp"

namespace switchyard::detail {
namespace {

using Data = ConvolutionBackward<float>;

// One band, as a method sees it. `x` and `dx` are null if their gradient is not wanted.
struct BandWork {
  Index worker;
  Index cells;
  const float* dz;  // The gradient before the activation, (cells, filters).
  const std::uint8_t* choices;
  const float* x;
  float* dweights;
  float* dx;
};

void add_to(float* sums, const float* terms, Index count) {
  map_binary(BinaryMath::add, {sums}, {terms}, sums, 1, count);
}

// target is (columns, rows).
void transpose(const float* source, Index rows, Index columns, float* target) {
  constexpr Index block = 16;
  for (Index first = 0; first < rows; first += block) {
    const Index end = std::min(rows, first + block);
    for (Index j = 0; j < columns; ++j) {
      for (Index i = first; i < end; ++i) target[j * rows + i] = source[i * columns + j];
    }
  }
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

class DepthwiseMethod {
 public:
  DepthwiseMethod(const Convolution& c, const Data& data, const Bands& bands)
      : c_(c), weights_(data.weights), bands_(bands) {}

  void operator()(const BandWork& work) const {
    const Windows windows{bands_.origins(), work.cells, bands_.taps(), c_.taps(), c_.channels};
    if (work.x != nullptr) depthwise_weight_gradient(windows, work.x, work.dz, work.dweights);
    if (work.dx != nullptr) depthwise_input_gradient(windows, weights_, work.dz, work.dx);
  }

 private:
  const Convolution& c_;
  const float* weights_;
  const Bands& bands_;
};

// The weights' gradient is the forward product with its two tables swapped. The input's is dz times
// the transposed weights, for a few pixels at a time, added back to their windows.
class DenseMethod {
 public:
  DenseMethod(const Convolution& c, const Data& data, const Bands& bands, Index workers, Kernel& k)
      : c_(c),
        bands_(bands),
        packed_(data.packed),
        pixel_offsets_(even_offsets(k, pixels_at_once, c.filters)),
        filter_offsets_(even_offsets(k, c.group_filters(), 1)),
        unpooled_(k, workers,
                  c.pool_area() > 1 ? bands.most_cells() * c.pool_area() * c.filters : 0),
        terms_(k, workers, data.dx != nullptr ? pixels_at_once * c.depth() : 0) {
    if (data.dx == nullptr || packed_ != nullptr) return;
    auto* packed = k.scratch<float>(packed_size(c));
    pack(c, data.weights, packed);
    packed_ = packed;
  }

  void operator()(const BandWork& work) const {
    const Index pixels = work.cells * c_.pool_area();
    const float* dz = work.dz;
    if (c_.pool_area() > 1) {
      spread_to_chosen({work.cells, c_.pool_area(), c_.filters}, dz, work.choices,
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
                      .c = work.dweights + group * c_.group_filters(),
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

  const Convolution& c_;
  const Bands& bands_;
  const float* packed_;
  const Index* pixel_offsets_;
  const Index* filter_offsets_;
  PerWorker<float> unpooled_, terms_;
};

// Only one output of each pool has a gradient, and none where relu gave 0. This lists the others,
// by filter for the weights and by pixel for the input. Its sums for the weights are transposed.
class SparseMethod {
 public:
  static bool suits(const Convolution& c, const Bands& bands) {
    const Index reach = bands.origins()[bands.most_cells() * c.pool_area() - 1];
    return c.pool_area() > 1 && c.channels % widest_vector == 0 &&
           std::max(reach, c.depth() * c.filters) <= std::numeric_limits<std::int32_t>::max();
  }

  SparseMethod(const Convolution& c, const Data& data, const Bands& bands, Index workers, Kernel& k)
      : c_(c),
        bands_(bands),
        pixel_stride_(c.filters + 8),  // Off a power of two, for the sake of the cache's sets.
        transposed_(k.scratch<float>(c.depth() * c.filters)),
        filter_rows_(even_offsets(k, c.filters, c.depth())),
        columns_(even_offsets(k, c.depth(), 1)),
        by_filter_(k, workers, c.filters * bands.most_cells()),
        by_pixel_(k, workers, bands.most_cells() * c.pool_area() * pixel_stride_),
        counts_(k, workers, c.filters + bands.most_cells() * c.pool_area()) {
    if (data.dx != nullptr) transpose(data.weights, c.depth(), c.filters, transposed_);
  }

  void operator()(const BandWork& work) const {
    list_terms(work);
    if (work.x != nullptr) {
      sparse_product({.rows = c_.filters,
                      .columns = c_.depth(),
                      .terms = by_filter_[work.worker],
                      .terms_stride = work.cells,
                      .counts = counts_[work.worker],
                      .b = work.x,
                      .b_columns = bands_.taps(),
                      .c = work.dweights,
                      .c_rows = filter_rows_,
                      .c_columns = columns_});
    }
    if (work.dx == nullptr) return;
    sparse_product({.rows = work.cells * c_.pool_area(),
                    .columns = c_.depth(),
                    .terms = by_pixel_[work.worker],
                    .terms_stride = pixel_stride_,
                    .counts = counts_[work.worker] + c_.filters,
                    .b = transposed_,
                    .b_columns = columns_,
                    .c = work.dx,
                    .c_rows = bands_.origins(),
                    .c_columns = bands_.taps()});
  }

 private:
  // Zeros are written too, and then overwritten: a branch on them could not be predicted.
  void list_terms(const BandWork& work) const {
    const Index filters = c_.filters;
    const Index area = c_.pool_area();
    SparseTerm* by_pixel = by_pixel_[work.worker];
    std::int32_t* filter_counts = counts_[work.worker];
    std::int32_t* pixel_counts = filter_counts + filters;
    std::fill_n(pixel_counts, work.cells * area, 0);
    for (Index filter = 0; filter < filters; ++filter) {
      SparseTerm* terms = by_filter_[work.worker] + filter * work.cells;
      const auto weights = static_cast<std::int32_t>(filter_rows_[filter]);
      std::int32_t count = 0;
      for (Index cell = 0; cell < work.cells; ++cell) {
        const float gradient = work.dz[cell * filters + filter];
        const Index pixel = cell * area + work.choices[cell * choices_stride(filters) + filter];
        const std::int32_t place = pixel_counts[pixel];
        const std::int32_t counts = gradient != 0 ? 1 : 0;
        terms[count] = {static_cast<std::int32_t>(bands_.origins()[pixel]), gradient};
        by_pixel[pixel * pixel_stride_ + place] = {weights, gradient};
        count += counts;
        pixel_counts[pixel] = place + counts;
      }
      filter_counts[filter] = count;
    }
  }

  const Convolution& c_;
  const Bands& bands_;
  Index pixel_stride_;
  float* transposed_;
  const Index* filter_rows_;
  const Index* columns_;
  PerWorker<SparseTerm> by_filter_, by_pixel_;
  PerWorker<std::int32_t> counts_;
};

class Sweep {
 public:
  Sweep(const Convolution& c, const Data& data, Kernel& k)
      : c_(c),
        data_(data),
        kernel_(k),
        bands_(c, c.pool_height, c.pool_width, band_pixels(c, workers_for(c, 4, k.threads())), k),
        // Bands of one image add to the same rows of dx, so one worker takes them all.
        grain_(data.dx != nullptr ? bands_.per_image() : 1),
        workers_(std::min<Index>(workers_for(c, 4, k.threads()), bands_.count() / grain_)),
        weight_count_(data.dweights != nullptr ? c.depth() * c.filters : 0),
        sums_(k, workers_, weight_count_ + 2 * c.filters),
        dz_(k, workers_, bands_.most_cells() * c.filters),
        padded_x_(k, workers_, data.dweights != nullptr ? bands_.padded_size() : 0),
        padded_dx_(k, workers_, data.dx != nullptr ? bands_.padded_size() : 0) {}

  void run() {
    const bool is_sparse = SparseMethod::suits(c_, bands_);
    if (is_sparse) {
      run_workers(SparseMethod(c_, data_, bands_, workers_, kernel_));
    } else if (c_.is_depthwise()) {
      run_workers(DepthwiseMethod(c_, data_, bands_));
    } else {
      run_workers(DenseMethod(c_, data_, bands_, workers_, kernel_));
    }
    float* total = sums_[0];
    for (Index worker = 1; worker < workers_; ++worker)
      add_to(total, sums_[worker], weight_count_ + c_.filters);
    if (data_.dbias != nullptr) std::copy_n(total + weight_count_, c_.filters, data_.dbias);
    if (data_.dweights == nullptr) return;
    if (is_sparse) return transpose(total, c_.filters, c_.depth(), data_.dweights);
    std::copy_n(total, weight_count_, data_.dweights);
  }

 private:
  template <class Method>
  void run_workers(const Method& method) {
    const Index grains = bands_.count() / grain_;
    kernel_.threads().for_each(workers_, [&](Index worker, int /*lane*/) {
      std::fill_n(sums_[worker], weight_count_ + c_.filters, 0.F);
      const Index end = grains * (worker + 1) / workers_ * grain_;
      for (Index index = grains * worker / workers_ * grain_; index < end; ++index) {
        const Band band = bands_[index];
        method(start(band, worker));
        if (data_.dx != nullptr) bands_.finish_gradient(band, padded_dx_[worker], data_.dx);
      }
    });
  }

  // Takes the gradient back through the activation, and adds it to the bias's.
  BandWork start(const Band& band, Index worker) const {
    const Index first = band.first_cell * c_.filters;
    const Index count = band.cells * c_.filters;
    float* dz = dz_[worker];
    if (c_.activation == FusedActivation::none) {
      std::copy_n(data_.dy + first, count, dz);
    } else {
      map_binary(gradient_math_of(c_.activation), {data_.dy + first}, {data_.y + first}, dz, 1,
                 count);
    }
    if (data_.dbias != nullptr) {
      float* dbias = sums_[worker] + weight_count_;
      sum_columns(dz, band.cells, c_.filters, c_.filters, dbias + c_.filters);
      add_to(dbias, dbias + c_.filters, c_.filters);
    }
    const Index first_choice = band.first_cell * choices_stride(c_.filters);
    return {
        .worker = worker,
        .cells = band.cells,
        .dz = dz,
        .choices = data_.choices != nullptr ? data_.choices + first_choice : nullptr,
        .x = data_.dweights != nullptr ? bands_.input(band, data_.x, padded_x_[worker]) : nullptr,
        .dweights = sums_[worker],
        .dx = data_.dx != nullptr ? bands_.start_gradient(band, data_.dx, padded_dx_[worker])
                                  : nullptr};
  }

  const Convolution& c_;
  const Data& data_;
  Kernel& kernel_;
  Bands bands_;
  Index grain_, workers_, weight_count_;
  PerWorker<float> sums_;  // For the weights, for the bias, and for one band's share of that.
  PerWorker<float> dz_, padded_x_, padded_dx_;
};

}  // namespace

void tuned_convolution(const Convolution& c, const Data& data, Kernel& k) {
  Sweep(c, data, k).run();
}

std::shared_ptr<const void> pack_for_backward(const Convolution& c, const float* weights) {
  std::shared_ptr<void> packed = allocate(packed_size(c) * bytes_of(float32));
  pack(c, weights, static_cast<float*>(packed.get()));
  return packed;
}

}  // namespace switchyard::detail
