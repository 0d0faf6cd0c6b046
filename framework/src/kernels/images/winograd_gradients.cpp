// The input's gradient is a convolution of dz with the mirrored weights. That of the weights is
// summed over the cells in transformed form, a small block of weights at a time.
#include <optional>

#include "kernels/images/methods.hpp"
#include "kernels/images/winograd.hpp"

namespace switchyard::detail {
namespace {

constexpr Index gradient_channels_at_once = 32;
constexpr Index room_for_cells = 160 * 1024;  // In floats.
// Of a block, which must pay for transforming its sums.
constexpr Index least_gradient_cells = 64;
constexpr Index top_gradient_cells = 128;

Convolution mirrored(const Convolution& c, Index images) {
  const auto mirror = [](Window w) {
    std::swap(w.input, w.output);
    w.before = w.extent() - 1 - w.before;
    return w;
  };
  return {images, c.filters, c.channels, 1, mirror(c.vertical), mirror(c.horizontal)};
}

class WinogradMethod : public ImagesMethod {
 public:
  WinogradMethod(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k)
      : ImagesMethod(c, data, k, 16 * top_gradient_cells), cells_(c, best_cell_shape(c)) {
    if (data.dx != nullptr) {
      const Convolution back = mirrored(c, most_images());
      const Index tap = c.channels * c.filters;
      auto* packed = k.scratch<float>(winograd_packed_size(back));
      pack_winograd_panels({data.weights + (c.taps() - 1) * tap, c.taps(), c.filters, c.channels,
                            -tap, 1, c.filters},
                           packed);
      input_pass_.emplace(back, packed, nullptr, workers(), 1, k);
    }
    if (data.dweights == nullptr) return;
    const Index points = points_of(cells_.shape());
    most_cells_ = std::min(std::clamp(room_for_cells / (points * (c.channels + filter_panel)),
                                      least_gradient_cells, top_gradient_cells),
                           most_images() * cells_.per_image());
    patches_ = per_worker<Patch>(most_cells_);
    inputs_ = per_worker<float>(points * Planes::stride_for(most_cells_, c.channels));
    outputs_ = per_worker<float>(points * Planes::stride_for(most_cells_, filter_panel));
    sums_ = per_worker<float>(points * Planes::stride_for(gradient_channels_at_once, filter_panel));
  }

  void add_band(const BandWork& work) const override {
    const Index images = work.band.images;
    if (work.x != nullptr) {
      const Index cells = images * cells_.per_image();
      const Index blocks = ceil_div(cells, most_cells_);
      for (Index block = 0; block < blocks; ++block) {
        const Index first = cells * block / blocks;
        add_weight_gradient(work, first, cells * (block + 1) / blocks - first);
      }
    }
    if (work.dx == nullptr) return;
    for (Index task = 0; task < input_pass_->tasks(images); ++task)
      input_pass_->run({.x = work.dz, .weights = nullptr, .y = work.dx}, images, task, work.worker);
  }

 private:
  void add_weight_gradient(const BandWork& work, Index first, Index count) const {
    const CellShape shape = cells_.shape();
    const Planes inputs{inputs_[work.worker], count, c_.channels};
    winograd_inputs(shape, work.x, cells_.inputs(first, count, patches_[work.worker]), inputs);
    const Patches sources = cells_.outputs(first, count, patches_[work.worker]);
    for (Index filter = 0; filter < c_.filters; filter += filter_panel) {
      const Planes outputs{outputs_[work.worker], count,
                           std::min(filter_panel, c_.filters - filter)};
      winograd_output_gradients(shape, work.dz + filter, sources, outputs);
      for (Index channel = 0; channel < c_.channels; channel += gradient_channels_at_once) {
        const Index channels = std::min(gradient_channels_at_once, c_.channels - channel);
        const Planes sums{sums_[work.worker], round_up(channels, widest_vector), outputs.columns};
        multiply_transposed_planes(
            {points_of(shape), inputs.part(0, channel, channels), outputs, sums});
        winograd_weight_gradients(shape, sums,
                                  {work.weight_sums + channel * c_.filters + filter, channels,
                                   c_.channels * c_.filters, c_.filters});
      }
    }
  }

  Cells cells_;
  std::optional<WinogradPass> input_pass_;
  Index most_cells_ = 0;
  PerWorker<Patch> patches_;
  PerWorker<float> inputs_, outputs_, sums_;
};

}  // namespace

void find_winograd_gradients(const Convolution& c, const ConvolutionBackward<float>& data,
                             Kernel& k) {
  WinogradMethod(c, data, k).run();
}

}  // namespace switchyard::detail
