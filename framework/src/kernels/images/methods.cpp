#include "kernels/images/methods.hpp"

#include "kernels/accumulate.hpp"

namespace switchyard::detail {
namespace {

// A multiple of the workers, if there are enough images.
Index count_groups(const Convolution& c, Index wanted_pixels, const Threads& threads) {
  return std::min(c.images,
                  round_up(ceil_div(c.pixels(), wanted_pixels), workers_for(c, 4, threads)));
}

}  // namespace

void finish_region(const Convolution& c, const ConvolutionForward<float>& data,
                   const Region& region) {
  if (!needs_finishing(c, data)) return;
  float* y = data.y + region.first_row * c.filters + region.first_column;
  if (data.finisher != nullptr) return data.finisher->finish(region, y, c.filters);
  const Math math = unary_math_of(c.activation);
  if (region.columns == c.filters) return map_unary(math, y, y, region.rows * c.filters);
  for (Index row = 0; row < region.rows; ++row, y += c.filters)
    map_unary(math, y, y, region.columns);
}

void transpose_matrix(const float* source, Index rows, Index columns, float* target) {
  constexpr Index block = 16;
  for (Index first = 0; first < rows; first += block) {
    const Index end = std::min(rows, first + block);
    for (Index j = 0; j < columns; ++j) {
      for (Index i = first; i < end; ++i) target[j * rows + i] = source[i * columns + j];
    }
  }
}

BackwardMethod::BackwardMethod(const Convolution& c, const ConvolutionBackward<float>& data,
                               Kernel& k, Index bands, Index grain)
    : c_(c),
      data_(data),
      kernel_(k),
      bands_count_(bands),
      grain_(grain),
      workers_(std::min<Index>(workers_for(c, 4, k.threads()), bands / grain)) {}

const float* BackwardMethod::before_activation(const Band& band, float* space) const {
  const Index first = band.first_pixel / c_.pool_area() * c_.filters;
  const Index count = band.pixels / c_.pool_area() * c_.filters;
  if (space == nullptr) return data_.dy + first;
  if (c_.activation == FusedActivation::none) {
    std::copy_n(data_.dy + first, count, space);
  } else {
    map_binary(gradient_math_of(c_.activation), data_.dy + first, data_.y + first, space, count);
  }
  return space;
}

void BackwardMethod::run() const {
  const Index weights = data_.dweights != nullptr ? c_.depth() * c_.filters : 0;
  const auto sums = per_worker<float>(weights + c_.filters);  // Then one band's for the bias.
  const auto bias_totals = per_worker<double>(c_.filters);
  const bool reads_dy = c_.activation == FusedActivation::none && !overreads();
  const auto dz = per_worker<float>(reads_dy ? 0 : band_at(0).pixels / c_.pool_area() * c_.filters);
  const auto first_band = [&](Index worker) {
    return bands_count_ / grain_ * worker / workers_ * grain_;
  };
  kernel_.threads().for_each(workers_, [&](Index worker, int /*lane*/) {
    std::fill_n(sums[worker], weights, 0.F);
    std::fill_n(bias_totals[worker], c_.filters, 0);
    for (Index index = first_band(worker); index < first_band(worker + 1); ++index) {
      const Band band = band_at(index);
      const Index first_choice = band.first_pixel / c_.pool_area() * choices_stride(c_.filters);
      const BandWork work{
          .band = band,
          .worker = worker,
          .dz = before_activation(band, dz[worker]),
          .choices = data_.choices != nullptr ? data_.choices + first_choice : nullptr,
          .x = data_.dweights != nullptr ? data_.x : nullptr,
          .weight_sums = sums[worker],
          .dx = data_.dx};
      if (data_.dbias != nullptr) {
        float* band_sums = sums[worker] + weights;
        sum_columns(work.dz, band.pixels / c_.pool_area(), c_.filters, c_.filters, band_sums);
        add_to_totals(bias_totals[worker], band_sums, c_.filters);
      }
      visit(work);
    }
  });
  for (Index worker = 1; worker < workers_; ++worker) {
    add_arrays(float32, sums[0], sums[worker], sums[0], weights);
    add_to_totals(bias_totals[0], bias_totals[worker], c_.filters);
  }
  if (data_.dbias != nullptr) convert(bias_totals[0], float64, data_.dbias, float32, c_.filters);
  if (data_.dweights != nullptr) finish_weights(sums[0], data_.dweights);
}

// Bands of one image add to the same rows of dx, so one worker takes them all.
TablesMethod::TablesMethod(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k,
                           const Bands& bands)
    : BackwardMethod(c, data, k, bands.count(),
                     data.dx != nullptr && !overwrites(c) ? bands.per_image() : 1),
      bands_(bands),
      padded_x_(per_worker<float>(data.dweights != nullptr ? bands.padded_size() : 0)),
      padded_dx_(per_worker<float>(data.dx != nullptr ? bands.padded_size() : 0)) {}

void TablesMethod::visit(BandWork work) const {
  float* padded_dx = padded_dx_[work.worker];
  if (work.x != nullptr) work.x = bands_.input(work.band, work.x, padded_x_[work.worker]);
  if (work.dx != nullptr)
    work.dx = bands_.start_gradient(work.band, !overwrites(c_), work.dx, padded_dx);
  add_band(work);
  if (work.dx != nullptr) bands_.finish_gradient(work.band, padded_dx, data_.dx);
}

ImagesMethod::ImagesMethod(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k,
                           Index wanted_pixels)
    : BackwardMethod(c, data, k, count_groups(c, wanted_pixels, k.threads()), 1) {}

// No band is larger than the first.
Band ImagesMethod::band_at(Index index) const {
  const Index image = ceil_div(c_.images * index, bands_count());
  const Index images = ceil_div(c_.images * (index + 1), bands_count()) - image;
  const Index area = c_.vertical.output * c_.horizontal.output;
  return {image, images, 0, c_.vertical.output, images * area, image * area, images * area};
}

void ImagesMethod::visit(BandWork work) const {
  if (work.x != nullptr) work.x += work.band.image * c_.image_size();
  if (work.dx != nullptr) work.dx += work.band.image * c_.image_size();
  add_band(work);
}

}  // namespace switchyard::detail
