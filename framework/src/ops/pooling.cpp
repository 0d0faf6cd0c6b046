// Max and average pooling. ints are {averages, the sliding, two sizes}.
#include "kernels/images/pooling.hpp"

#include "ops/registry.hpp"
#include "ops/sliding.hpp"
#include "runtime/kernel.hpp"

namespace switchyard::detail {
namespace {

Pooling pooling_of(const Dims& x, const Attributes& attributes) {
  const Sliding sliding = read_sliding(attributes);
  require(sliding.dilations == AxisPair{1, 1}, "pooling takes no dilation");
  const AxisPair size = read_steps(attributes, after_sliding, "pool's size");
  const Window vertical = slide(x, 0, size[0], sliding);
  return {x[0], x.back(), vertical, slide(x, 1, size[1], sliding), attributes.integer(0) != 0};
}

Dims pooled_shape(const Dims& x, const Attributes& attributes) {
  const Pooling p = pooling_of(x, attributes);
  return image_shape(x, p.vertical.output, p.horizontal.output, p.channels);
}

// The values of one channel under one window.
struct Pool {
  Index first, width, count;
  Index row_pitch, column_pitch;

  Index operator[](Index i) const {
    return first + i / width * row_pitch + i % width * column_pitch;
  }
};

Pool pool_behind(const Pooling& p, Index output) {
  const Index pixel = output / p.channels;
  const Index line = pixel / p.horizontal.output;
  const auto [first, height, width] =
      p.patch(line / p.vertical.output, line % p.vertical.output, pixel % p.horizontal.output);
  return {first + output % p.channels, width, height * width, p.horizontal.input * p.channels,
          p.channels};
}

template <class T>
void pool(Kernel& k) {
  const Pooling p = pooling_of(k.in(0).shape, k.attributes());
  const T* x = k.in(0).as<T>();
  T* y = k.out(0).as<T>();
  if constexpr (std::same_as<T, float>) {
    if (k.tuned()) return tuned_pooling(p, x, y, k.threads());
  }
  for (Index output = 0; output < k.out(0).size; ++output) {
    const Pool pool = pool_behind(p, output);
    double sum = 0;
    T greatest = x[pool[0]];
    for (Index i = 0; i < pool.count; ++i) {
      sum += x[pool[i]];
      if (x[pool[i]] > greatest || std::isnan(x[pool[i]])) greatest = x[pool[i]];
    }
    y[output] = p.averages ? static_cast<T>(sum / static_cast<double>(pool.count)) : greatest;
  }
}

// Inputs are (dy, x, y).
template <class T>
void unpool(Kernel& k) {
  const Pooling p = pooling_of(k.in(1).shape, k.attributes());
  const T* dy = k.in(0).as<T>();
  const T* x = k.in(1).as<T>();
  const T* y = k.in(2).as<T>();
  T* dx = k.out(0).as<T>();
  if constexpr (std::same_as<T, float>) {
    if (k.tuned()) return tuned_pooling_gradient(p, dy, x, y, dx, k.threads());
  }
  std::fill_n(dx, k.out(0).size, 0);
  for (Index output = 0; output < k.in(0).size; ++output) {
    const Pool pool = pool_behind(p, output);
    for (Index i = 0; i < pool.count; ++i) {
      if (p.averages) {
        dx[pool[i]] += dy[output] / static_cast<T>(pool.count);
      } else if (x[pool[i]] == y[output]) {
        dx[pool[i]] += dy[output];
        break;
      }
    }
  }
}

void infer_pooling(Inference& in) {
  in.need_reals(0, 1);
  in.outputs[0].shape = pooled_shape(in.shape(0), in.attributes);
}

void infer_pooling_gradient(Inference& in) {
  require(compatible(in.shape(0), in.shape(2)), "shape {} is not that of the pooling", in.shape(0));
  in.outputs[0].shape = in.shape(1);
}

const OpDef pooling_gradient_op{
    .name = "pooling_gradient",
    .min_inputs = 3,
    .flags = is_internal,
    .infer = infer_pooling_gradient,
    .kernel = [](Kernel& k) { visit_real(k.in(0).dtype, [&]<class T>(T) { unpool<T>(k); }); }};

Tensors pooling_gradient(const Backward& b) {
  return {apply(pooling_gradient_op, {b.dy(), b.x(), b.y()}, b.attributes)};
}

const OpDef pooling_op{
    .name = "pooling",
    .flags = is_internal,
    .infer = infer_pooling,
    .kernel = [](Kernel& k) { visit_real(k.in(0).dtype, [&]<class T>(T) { pool<T>(k); }); },
    .gradient = pooling_gradient,
    .row_wise = always_row_wise};

}  // namespace

Tensor max_pooling(const Tensor& x, const AxisPair& size, const Sliding& sliding) {
  return apply(pooling_op, {x}, sliding_attributes(0, sliding, {size[0], size[1]}));
}

Tensor average_pooling(const Tensor& x, const AxisPair& size, const Sliding& sliding) {
  return apply(pooling_op, {x}, sliding_attributes(1, sliding, {size[0], size[1]}));
}

std::optional<AxisPair> tiling_max_pool(const Node& node) {
  if (!node.is(pooling_op) || !dims_of(node.inputs[0]).ranked()) return {};
  const Pooling p = pooling_of(dims_of(node.inputs[0]), node.attributes);
  const bool is_valid = read_sliding(node.attributes).padding == Padding::valid;
  const auto tiles = [&](const Window& w) {
    return w.size == w.stride &&
           (is_valid || (w.input > 0 && w.input % w.size == 0 && w.before == 0));
  };
  if (p.averages || !tiles(p.vertical) || !tiles(p.horizontal)) return {};
  return AxisPair{p.vertical.size, p.horizontal.size};
}

OpList pooling_ops() { return {&pooling_op, &pooling_gradient_op}; }

}  // namespace switchyard::detail
