#include "kernels/images/winograd.hpp"

#include "kernels/images/methods.hpp"

namespace switchyard::detail {
namespace {

// In floats: the parts of the second-level cache for the three matrices.
constexpr Index room_for_inputs = 128 * Index{1024};
constexpr Index room_for_sums = 64 * Index{1024};
constexpr Index room_for_weights = 160 * Index{1024};
// Weights are transformed for one column of points, and these many channels.
constexpr Index channels_at_once = 32;
// Of a block.
constexpr Index least_cells = 28;
constexpr Index top_cells = 56;

bool keeps_weights(const Convolution& c, const Cells& cells) {
  return c.images * cells.per_image() > top_cells &&
         points_of(cells.shape()) * c.channels * c.filters <= room_for_weights;
}

// Enough to pay for transforming the weights, if that must be done for each block.
Index cells_at_once(const Convolution& c, const Cells& cells) {
  if (keeps_weights(c, cells) && cells.shape() != CellShape::four_by_one) return least_cells;
  return std::clamp(room_for_inputs / (points_of(cells.shape()) * c.channels), least_cells,
                    top_cells);
}

const float* packed_at(const Convolution& c, const float* packed, Index filter, Index channel) {
  const Index width = round_up(std::min(filter_panel, c.filters - filter), widest_vector);
  return packed + (filter * c.channels + channel * width) * c.taps();
}

CellShape shape_for_small_images(const Convolution& c) {
  return c.horizontal.size == 1 ? CellShape::four_by_one : CellShape::two_by_two;
}

Index transformed_size(const Convolution& c, CellShape shape) {
  return ceil_div(c.filters, filter_panel) * points_of(shape) *
         Planes::stride_for(c.channels, filter_panel);
}

Planes transformed_panel(const Convolution& c, CellShape shape, float* all, Index filter) {
  const Index size = points_of(shape) * Planes::stride_for(c.channels, filter_panel);
  return {all + filter / filter_panel * size, c.channels,
          std::min(filter_panel, c.filters - filter)};
}

void transform_all(const Convolution& c, CellShape shape, const float* packed, float* all) {
  for (Index filter = 0; filter < c.filters; filter += filter_panel) {
    const Planes panel = transformed_panel(c, shape, all, filter);
    for (Index i = 0; i < points_for(width_of(shape)); ++i) {
      winograd_weights(shape, packed_at(c, packed, filter, 0), i,
                       panel.part(i * points_for(height_of(shape)), 0, panel.columns));
    }
  }
}

}  // namespace

// With fewer channels or filters, the transforms cost more than the products that they save.
bool suits_winograd(const Convolution& c) {
  if (c.groups != 1 || c.channels < 16 || c.filters < 16) return false;
  if (c.vertical.size != 3 || c.vertical.stride != 1 || c.horizontal.stride != 1) return false;
  if (c.horizontal.size == 1) return c.pool_area() == 1;
  return c.horizontal.size == 3 && c.vertical.dilation == 1 && c.horizontal.dilation == 1 &&
         (c.pool_area() == 1 || (c.pool_height == 2 && c.pool_width == 2));
}

void pack_for_winograd(const Convolution& c, const float* weights, float* packed) {
  pack_winograd_panels(
      {weights, c.taps(), c.channels, c.filters, c.channels * c.filters, c.filters, 1}, packed);
}

Index winograd_lasting_size(const Convolution& c) {
  return suits_winograd(c) && c.channels * c.filters <= 64 * 64
             ? transformed_size(c, shape_for_small_images(c))
             : 0;
}

void transform_lasting_weights(const Convolution& c, const float* packed, float* lasting) {
  transform_all(c, shape_for_small_images(c), packed, lasting);
}

WinogradPass::WinogradPass(const Convolution& c, const float* packed, const float* lasting,
                           Index workers, Index sharers, Kernel& k)
    : c_(c), cells_(c, best_cell_shape(c, lasting != nullptr)), packed_(packed), sharers_(sharers) {
  const CellShape shape = cells_.shape();
  const Index points = points_of(shape);
  const Index panels = ceil_div(c.filters, filter_panel);
  most_cells_ = std::min(cells_at_once(c, cells_), c.images * cells_.per_image());
  // With few cells, workers had better share out the weights than each read them all.
  filter_parts_ = 1;
  if (ceil_div(c.images * cells_.per_image(), most_cells_) < sharers)
    filter_parts_ = std::min(sharers, panels);
  filters_at_once_ = filter_panel;
  if (points * most_cells_ * c.channels > room_for_inputs && lasting == nullptr &&
      !keeps_weights(c, cells_))
    filters_at_once_ *=
        std::clamp<Index>(room_for_sums / (points * most_cells_ * filter_panel), 1, panels);

  patches_ = {k, workers, most_cells_};
  inputs_ = {k, workers, points * Planes::stride_for(most_cells_, c.channels)};
  sums_ = {k, workers, points * Planes::stride_for(most_cells_, filters_at_once_)};
  if (lasting != nullptr && shape == shape_for_small_images(c)) {
    kept_ = lasting;
  } else if (keeps_weights(c, cells_)) {
    auto* kept = k.scratch<float>(transformed_size(c, shape));
    transform_all(c, shape, packed, kept);
    kept_ = kept;
  } else {
    weights_ = {k, workers,
                points_for(height_of(shape)) * Planes::stride_for(channels_at_once, filter_panel)};
  }
}

Index WinogradPass::blocks(Index images) const {
  const Index cells = images * cells_.per_image();
  return std::min(cells, round_up(ceil_div(cells, most_cells_), sharers_ / filter_parts_));
}

// Finds the sums for the filters from `filter` on.
void WinogradPass::multiply(const Planes& inputs, Index filter, const Planes& sums,
                            Index worker) const {
  const CellShape shape = cells_.shape();
  const Index column = points_for(height_of(shape));
  const Index columns = points_for(width_of(shape));
  if (kept_ != nullptr)
    return multiply_planes({column * columns, inputs,
                            transformed_panel(c_, shape, const_cast<float*>(kept_), filter), sums});

  const float* end = packed_ + winograd_packed_size(c_);
  for (Index channel = 0; channel < c_.channels; channel += channels_at_once) {
    const Index depth = std::min(channels_at_once, c_.channels - channel);
    for (Index j = 0; j < sums.columns; j += filter_panel) {
      const Planes weights{weights_[worker], depth, std::min(filter_panel, sums.columns - j)};
      const bool is_last = j + filter_panel >= sums.columns;
      const float* next = !is_last ? packed_at(c_, packed_, filter + j + filter_panel, channel)
                          : channel + depth < c_.channels
                              ? packed_at(c_, packed_, filter, channel + depth)
                              : packed_at(c_, packed_, filter + j, c_.channels);
      const Index share =
          std::min(channels_at_once * c_.taps() * filter_panel, end - next) / columns;
      for (Index i = 0; i < columns; ++i) {
        winograd_weights(shape, packed_at(c_, packed_, filter + j, channel), i, weights);
        multiply_planes({.planes = column,
                         .a = inputs.part(i * column, channel, depth),
                         .b = weights,
                         .c = sums.part(i * column, j, weights.columns),
                         .accumulate = channel > 0,
                         .upcoming = {next + i * share, share}});
      }
    }
  }
}

void WinogradPass::run(const ConvolutionForward<float>& data, Index images, Index task,
                       Index worker) const {
  const Index all_cells = images * cells_.per_image();
  const Index block = task / filter_parts_;
  const Index first = all_cells * block / blocks(images);
  const Index count = all_cells * (block + 1) / blocks(images) - first;
  const auto first_filter = [&](Index part) {
    return std::min(ceil_div(c_.filters, filter_panel) * part / filter_parts_ * filter_panel,
                    c_.filters);
  };
  const Index begin = first_filter(task % filter_parts_);
  const Index end = first_filter(task % filter_parts_ + 1);

  const Planes inputs{inputs_[worker], count, c_.channels};
  winograd_inputs(cells_.shape(), data.x, cells_.inputs(first, count, patches_[worker]), inputs);
  const Patches targets = cells_.outputs(first, count, patches_[worker]);
  for (Index filter = begin; filter < end; filter += filters_at_once_) {
    const Planes sums{sums_[worker], count, std::min(filters_at_once_, end - filter)};
    multiply(inputs, filter, sums, worker);
    winograd_outputs(cells_.shape(), sums, targets,
                     {.y = data.y + filter,
                      .bias = data.bias != nullptr ? data.bias + filter : nullptr,
                      .bounds = data.bounds,
                      .pools = c_.pool_area() > 1,
                      .choices = data.choices != nullptr ? data.choices + filter : nullptr});
  }
  if (!needs_finishing(c_, data)) return;
  cells_.for_each_run(first, count, [&](Index pixel, Index pixels) {
    finish_region(c_, data, {pixel, pixels, begin, end - begin});
  });
}

}  // namespace switchyard::detail
