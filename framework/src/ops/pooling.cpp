// Max and average pooling.
#include "kernels/images/pooling.hpp"

#include "kernels/kernel.hpp"
#include "ops/composed/volumes.hpp"
#include "ops/promotion.hpp"
#include "ops/registry.hpp"
#include "ops/sliding.hpp"

namespace switchyard {
namespace detail {
namespace {

Pooling pooling_of(const Dims& x, const PoolingSpec& spec) {
  check_sliding(spec.sliding);
  require(spec.sliding.dilations == AxisPair{1, 1}, "pooling takes no dilation");
  require(spec.sliding.padding != Padding::causal, "pooling cannot be causal");
  check_steps(spec.size, "pool's size");
  const Window vertical = slide(x, 0, spec.size[0], spec.sliding);
  return {x[0],          x.back(),
          vertical,      slide(x, 1, spec.size[1], spec.sliding),
          spec.averages, spec.sliding.has_zeros()};
}

Dims pooled_shape(const Dims& x, const PoolingSpec& spec) {
  const Pooling p = pooling_of(x, spec);
  return image_shape(x, p.vertical.output, p.horizontal.output, p.channels);
}

// The values of one channel under one window.
struct Pool {
  const Pooling& p;
  Index first;  // Of the channel, in the image.
  Index top, left, width, count;

  // Where value `i` is; -1 for a zero of the padding.
  Index operator[](Index i) const {
    const Index row = top + i / width;
    const Index column = left + i % width;
    if (!p.vertical.contains(row) || !p.horizontal.contains(column)) return -1;
    return first + (row * p.horizontal.input + column) * p.channels;
  }
  template <class T>
  T value(const T* x, Index i) const {
    const Index at = (*this)[i];
    return at >= 0 ? x[at] : 0;
  }
};

Pool pool_behind(const Pooling& p, Index output) {
  const Index pixel = output / p.channels;
  const Index line = pixel / p.horizontal.output;
  const Index row = line % p.vertical.output;
  const Index column = pixel % p.horizontal.output;
  const Index first = line / p.vertical.output * p.image_size() + output % p.channels;
  const Index top = p.vertical.position(row, 0);
  const Index left = p.horizontal.position(column, 0);
  const Pooling::Patch patch = p.patch(0, row, column);
  if (p.pads_with_zeros) return {p, first, top, left, p.horizontal.size, p.count(patch)};
  return {p, first, std::max<Index>(top, 0), std::max<Index>(left, 0), patch.width, p.count(patch)};
}

template <class T>
void pool(Kernel& k) {
  const Pooling p = pooling_of(k.in(0).shape, k.attributes<PoolingSpec>());
  const T* x = k.in(0).as<T>();
  T* y = k.out(0).as<T>();
  if constexpr (std::same_as<T, float>) {
    if (k.tuned() && p.image_size() > 0) return tuned_pooling(p, x, y, k.threads());
  }
  for (Index output = 0; output < k.out(0).size; ++output) {
    const Pool pool = pool_behind(p, output);
    double sum = 0;
    T greatest = pool.value(x, 0);
    for (Index i = 0; i < pool.count; ++i) {
      const T value = pool.value(x, i);
      sum += value;
      if (value > greatest || std::isnan(value)) greatest = value;
    }
    y[output] = p.averages ? static_cast<T>(sum / static_cast<double>(pool.count)) : greatest;
  }
}

// Inputs are (dy, x, y).
template <class T>
void unpool(Kernel& k) {
  const Pooling p = pooling_of(k.in(1).shape, k.attributes<PoolingSpec>());
  const T* dy = k.in(0).as<T>();
  const T* x = k.in(1).as<T>();
  const T* y = k.in(2).as<T>();
  T* dx = k.out(0).as<T>();
  if constexpr (std::same_as<T, float>) {
    if (k.tuned() && p.image_size() > 0)
      return tuned_pooling_gradient(p, dy, x, y, dx, k.threads());
  }
  std::fill_n(dx, k.out(0).size, 0);
  for (Index output = 0; output < k.in(0).size; ++output) {
    const Pool pool = pool_behind(p, output);
    for (Index i = 0; i < pool.count; ++i) {
      if (!p.averages && pool.value(x, i) != y[output]) continue;
      if (pool[i] >= 0)
        dx[pool[i]] += p.averages ? dy[output] / static_cast<T>(pool.count) : dy[output];
      if (!p.averages) break;
    }
  }
}

void infer_pooling(Inference& in) {
  in.need_reals(0, 1);
  in.outputs[0].shape = pooled_shape(in.shape(0), in.attributes<PoolingSpec>());
}

void infer_pooling_gradient(Inference& in) {
  require(compatible(in.shape(0), in.shape(2)), "shape {} is not that of the pooling", in.shape(0));
  in.outputs[0].shape = in.shape(1);
}

// Inputs are (values, x, y). Gives the values at the places where the maxima y of x stood.
template <class T>
void pick_winners(Kernel& k) {
  const Pooling p = pooling_of(k.in(1).shape, k.attributes<PoolingSpec>());
  for (Index output = 0; output < k.out(0).size; ++output) {
    const Pool pool = pool_behind(p, output);
    Index i = 0;
    while (i < pool.count && pool.value(k.in(1).as<T>(), i) != k.in(2).as<T>()[output]) ++i;
    k.out(0).as<T>()[output] = i < pool.count ? pool.value(k.in(0).as<T>(), i) : 0;
  }
}

extern const OpDef pooling_op;
extern const OpDef pooling_gradient_op;

constinit const OpDef pooling_winners_op{
    .name = "pooling_winners",
    .min_inputs = 3,
    .flags = is_internal,
    .infer = [](Inference& in) { in.outputs[0].shape = in.shape(2); },
    .kernel = [](Kernel& k) { visit_real(k.in(0).dtype, [&]<class T>(T) { pick_winners<T>(k); }); },
    .gradient =
        [](const Backward& b) {
          return Tensors{
              apply(pooling_gradient_op, {b.dy(), b.inputs[1], b.inputs[2]}, b.settings)};
        },
    .row_wise = always_row_wise};

Tensors second_pooling_gradient(const Backward& b) {
  if (b.attributes<PoolingSpec>().averages) return {apply(pooling_op, {b.dy()}, b.settings)};
  return {apply(pooling_winners_op, {b.dy(), b.inputs[1], b.inputs[2]}, b.settings)};
}

constinit const OpDef pooling_gradient_op{
    .name = "pooling_gradient",
    .min_inputs = 3,
    .flags = is_internal,
    .infer = infer_pooling_gradient,
    .kernel = [](Kernel& k) { visit_real(k.in(0).dtype, [&]<class T>(T) { unpool<T>(k); }); },
    .gradient = second_pooling_gradient,
    .row_wise = always_row_wise};

Tensors pooling_gradient(const Backward& b) {
  return {apply(pooling_gradient_op, {b.dy(), b.x(), b.y()}, b.settings)};
}

constinit const OpDef pooling_op{
    .name = "pooling",
    .saved = &saved_as<PoolingSpec>,
    .infer = infer_pooling,
    .kernel = [](Kernel& k) { visit_real(k.in(0).dtype, [&]<class T>(T) { pool<T>(k); }); },
    .gradient = pooling_gradient,
    .row_wise = always_row_wise};

Tensor pooled(bool averages, const Tensor& x, const ops::PerAxis& size, const ops::PerAxis& strides,
              const std::string& padding) {
  if (dims_of(x).rank() == 5)
    return pool_volume(averages ? ops::average_pool : ops::max_pool, x, size, strides, padding);
  const PoolingSpec spec = in_context(averages ? "average_pool" : "max_pool", [&] {
    const int rank = spatial_rank(dims_of(x));
    ++static_reads().ranks;  // The settings are spelled out for this rank.
    const AxisPair sides = pair_of("pool_size", size, rank);
    return PoolingSpec{averages, sliding_of(rank, strides.list.empty() ? size : strides, padding),
                       sides};
  });
  return apply(pooling_op, {as_real(x)}, spec);
}

}  // namespace

Tensor max_pooling(const Tensor& x, const AxisPair& size, const Sliding& sliding) {
  return apply(pooling_op, {x}, PoolingSpec{false, sliding, size});
}

std::optional<AxisPair> tiling_max_pool(const Node& node) {
  if (!node.is(pooling_op) || !dims_of(node.inputs[0]).ranked()) return {};
  const auto& spec = node.attributes.as<PoolingSpec>();
  const Pooling p = pooling_of(dims_of(node.inputs[0]), spec);
  const bool is_valid = spec.sliding.padding == Padding::valid;
  const auto tiles = [&](const Window& w) {
    return w.size == w.stride &&
           (is_valid || (w.input > 0 && w.input % w.size == 0 && w.before == 0));
  };
  if (p.averages || p.pads_with_zeros || !tiles(p.vertical) || !tiles(p.horizontal)) return {};
  return AxisPair{p.vertical.size, p.horizontal.size};
}

Tensor as_padded_pooling(const Node& node, const Tensors& inputs) {
  if (!node.is(pooling_op)) return {};
  PoolingSpec spec = node.attributes.as<PoolingSpec>();
  const auto sliding = with_padding_of(inputs[0], spec.size, spec.sliding);
  if (!sliding) return {};
  spec.sliding = *sliding;
  return apply(pooling_op, {node_of(inputs[0]).inputs[0]}, spec);
}

OpList pooling_ops() { return {&pooling_op, &pooling_gradient_op, &pooling_winners_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::max_pool(const Tensor& x, const PerAxis& pool_size, const PerAxis& strides,
                     const std::string& padding) {
  return pooled(false, x, pool_size, strides, padding);
}

Tensor ops::average_pool(const Tensor& x, const PerAxis& pool_size, const PerAxis& strides,
                         const std::string& padding) {
  return pooled(true, x, pool_size, strides, padding);
}

}  // namespace switchyard
