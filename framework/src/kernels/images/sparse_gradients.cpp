// Only one output of each pool has a gradient, and none does where relu gave 0. This method lists
// those that do, by filter for the weights and by pixel for the input, and skips the rest.
#include <limits>

#include "kernels/images/band_products.hpp"
#include "kernels/images/methods.hpp"

namespace switchyard::detail {
namespace {

class SparseMethod : public TablesMethod {
 public:
  SparseMethod(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k,
               const Bands& bands)
      : TablesMethod(c, data, k, bands),
        pixel_stride_(c_.filters + 8),  // Off a power of two, for the sake of the cache's sets.
        transposed_(k.scratch<float>(c_.depth() * c_.filters)),
        filter_rows_(even_offsets(k, c_.filters, c_.depth())),
        columns_(even_offsets(k, c_.depth(), 1)),
        by_filter_(per_worker<SparseTerm>(c_.filters * bands_.most_cells())),
        by_pixel_(per_worker<SparseTerm>(bands_.most_cells() * c_.pool_area() * pixel_stride_)),
        counts_(per_worker<std::int32_t>(c_.filters + bands_.most_cells() * c_.pool_area())) {
    if (data.dx != nullptr) transpose_matrix(data.weights, c_.depth(), c_.filters, transposed_);
  }

  void finish_weights(float* sums, float* dweights) const override {
    transpose_matrix(sums, c_.filters, c_.depth(), dweights);
  }

  void add_band(const BandWork& work) const override {
    list_terms(work);
    if (work.x != nullptr) {
      sparse_product({.rows = c_.filters,
                      .columns = c_.depth(),
                      .terms = by_filter_[work.worker],
                      .terms_stride = work.band.cells,
                      .counts = counts_[work.worker],
                      .b = work.x,
                      .b_columns = bands_.taps(),
                      .c = work.weight_sums,
                      .c_rows = filter_rows_,
                      .c_columns = columns_});
    }
    if (work.dx == nullptr) return;
    sparse_product({.rows = work.band.cells * c_.pool_area(),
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
    std::fill_n(pixel_counts, work.band.cells * area, 0);
    for (Index filter = 0; filter < filters; ++filter) {
      SparseTerm* terms = by_filter_[work.worker] + filter * work.band.cells;
      const auto weights = static_cast<std::int32_t>(filter_rows_[filter]);
      std::int32_t count = 0;
      for (Index cell = 0; cell < work.band.cells; ++cell) {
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

  Index pixel_stride_;
  float* transposed_;
  const Index* filter_rows_;
  const Index* columns_;
  PerWorker<SparseTerm> by_filter_, by_pixel_;
  PerWorker<std::int32_t> counts_;
};

}  // namespace

bool suits_sparse_gradients(const Convolution& c, const Bands& bands) {
  const Index reach = bands.origins()[bands.most_cells() * c.pool_area() - 1];
  return c.pool_area() > 1 && c.channels % widest_vector == 0 &&
         std::max(reach, c.depth() * c.filters) <= std::numeric_limits<std::int32_t>::max();
}

void find_sparse_gradients(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k,
                           const Bands& bands) {
  SparseMethod(c, data, k, bands).run();
}

}  // namespace switchyard::detail
