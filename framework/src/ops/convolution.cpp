// Convolution, alone or with the max pooling after it.
#include "ops/convolution.hpp"

#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

// A convolution's ints are {activation, the sliding, groups, two sizes of a pool, notes_choices}.
// Its gradient adds three that say which results are wanted.
constexpr std::size_t groups_at = after_sliding;
constexpr std::size_t pool_at = groups_at + 1;
constexpr std::size_t notes_choices_at = pool_at + 2;
constexpr std::size_t wanted_at = notes_choices_at + 1;
// A choice is noted in one byte.
constexpr Index largest_fused_pool = 256;

// Leaves out the outputs that fill no pool.
Window cut_to_pools(Window window, Index pool) {
  if (window.output < 0 || pool == 1) return window;
  require(window.output >= pool, "a pool of {} does not fit {} outputs", pool, window.output);
  window.output -= window.output % pool;
  return window;
}

Convolution convolution_of(const Dims& x, const Dims& kernel, const Attributes& attributes) {
  check_kernel(x, kernel);
  const Index groups = attributes.integer(groups_at);
  require(groups >= 1 && kernel.back() % groups == 0, "{} filters do not make {} equal groups",
          kernel.back(), groups);
  const Index channels = kernel[kernel.rank() - 2] * groups;
  require(compatible(x.back(), channels), "needs {} channels, got shape {}", channels, x);
  const Sliding sliding = read_sliding(attributes);
  const AxisPair pool = read_steps(attributes, pool_at, "pool's size");
  return {.images = x[0],
          .channels = channels,
          .filters = kernel.back(),
          .groups = groups,
          .vertical = cut_to_pools(slide(x, 0, kernel[0], sliding), pool[0]),
          .horizontal = cut_to_pools(slide(x, 1, kernel[1], sliding), pool[1]),
          .activation = fused_activation(attributes),
          .pool_height = pool[0],
          .pool_width = pool[1]};
}

template <class T>
T* unless_empty(const Value& value) {
  return value.size > 0 ? value.as<T>() : nullptr;
}

void infer_convolution(Inference& in) {
  in.need_reals(0, in.count());
  const Convolution c = convolution_of(in.shape(0), in.shape(1), in.attributes);
  require(in.count() == 2 || in.shape(2) == Dims{c.filters}, "needs a bias of {} values",
          c.filters);
  const bool is_pooled = in.outputs.size() == 2;
  require(in.attributes.ints.size() == wanted_at && is_pooled == (c.pool_area() > 1),
          "the attributes are not those of a convolution");
  const auto pools = [](const Window& w, Index pool) {
    return w.output < 0 ? unknown_size : w.output / pool;
  };
  Dims shape = image_shape(in.shape(0), pools(c.vertical, c.pool_height),
                           pools(c.horizontal, c.pool_width), c.filters);
  in.outputs[0].shape = shape;
  if (!is_pooled) return;
  shape.back() = in.attributes.ints[notes_choices_at] != 0 ? choices_stride(c.filters) : 0;
  in.outputs[1] = {uint8, shape};
}

void convolution_kernel(Kernel& k) {
  const Convolution c = convolution_of(k.in(0).shape, k.in(1).shape, k.attributes());
  visit_real(k.in(0).dtype, [&]<class T>(T) {
    convolve(c,
             ConvolutionForward<T>{
                 .x = k.in(0).as<T>(),
                 .weights = k.in(1).as<T>(),
                 .bias = k.count() == 3 ? k.in(2).as<T>() : nullptr,
                 .y = k.out(0).as<T>(),
                 .choices = c.pool_area() > 1 ? unless_empty<std::uint8_t>(k.out(1)) : nullptr,
                 .packed = static_cast<const float*>(k.prepared())},
             k);
  });
}

// Inputs are (dy, x, kernel, y[, choices]). Outputs are the gradients of x, the kernel and the
// bias; those that are not wanted are empty.
void infer_convolution_gradient(Inference& in) {
  require(compatible(in.shape(0), in.shape(3)), "shape {} is not that of the convolution",
          in.shape(0));
  const std::array shapes{in.shape(1), in.shape(2), Dims{in.shape(2).back()}};
  for (int i = 0; i < 3; ++i)
    in.outputs[i].shape = in.attributes.ints[wanted_at + i] != 0 ? shapes[i] : Dims{0};
}

void convolution_gradient_kernel(Kernel& k) {
  const Convolution c = convolution_of(k.in(1).shape, k.in(2).shape, k.attributes());
  visit_real(k.in(0).dtype, [&]<class T>(T) {
    convolve(
        c,
        ConvolutionBackward<T>{.dy = k.in(0).as<T>(),
                               .y = k.in(3).as<T>(),
                               .choices = k.count() == 5 ? k.in(4).as<std::uint8_t>() : nullptr,
                               .x = k.in(1).as<T>(),
                               .weights = k.in(2).as<T>(),
                               .dx = unless_empty<T>(k.out(0)),
                               .dweights = unless_empty<T>(k.out(1)),
                               .dbias = unless_empty<T>(k.out(2))},
        k);
  });
}

// ops::gradients sees the graph before anything is fused, so this is of a plain convolution: linear
// in each of dy, x and the kernel.
Tensors second_convolution_gradient(const Backward& b) {
  require(b.inputs.size() == 4 && fused_activation(b.attributes) == FusedActivation::none,
          "a fused convolution cannot be differentiated again");
  const Tensor& dy = b.inputs[0];
  Tensors results(4);
  // `side` 0 is x, and 1 the kernel.
  for (int side = 0; side < 2; ++side) {
    if (!b.gradients[side].defined()) continue;
    Tensors operands{b.inputs[1], b.inputs[2]};
    operands[side] = b.gradients[side];
    const Tensor term = convolution(operands[0], operands[1], read_sliding(b.attributes),
                                    b.attributes.ints[groups_at]);
    results[0] = results[0].defined() ? results[0] + term : term;
    Attributes other = b.attributes;
    std::ranges::copy(std::array<Index, 3>{side, 1 - side, 0}, &other.ints[wanted_at]);
    results[2 - side] =
        apply_multi(*node_of(b.y()).op, {dy, operands[0], operands[1], dy}, other)[1 - side];
  }
  if (b.gradients[2].defined()) {
    const Tensor term = broadcast_like(b.gradients[2], dy);
    results[0] = results[0].defined() ? results[0] + term : term;
  }
  return results;
}

const OpDef convolution_gradient_op{.name = "convolution_gradient",
                                    .min_inputs = 4,
                                    .max_inputs = 5,
                                    .outputs = 3,
                                    .flags = is_internal,
                                    .infer = infer_convolution_gradient,
                                    .kernel = convolution_gradient_kernel,
                                    .gradient = second_convolution_gradient};

// The second output of a pooled convolution, which is run again if it noted no choices.
Tensor choices_of(const Backward& b) {
  if (b.attributes.ints[notes_choices_at] != 0) return b.outputs[1];
  Attributes attributes = b.attributes;
  attributes.ints[notes_choices_at] = 1;
  return apply_multi(*node_of(b.y()).op, b.inputs, std::move(attributes))[1];
}

Tensors convolution_gradient(const Backward& b) {
  // Without an activation y is not read, and need not stay in memory.
  const bool is_linear = fused_activation(b.attributes) == FusedActivation::none;
  Tensors inputs{b.dy(), b.x(), b.inputs[1], is_linear ? b.dy() : b.y()};
  if (b.outputs.size() == 2) inputs.push_back(choices_of(b));
  Attributes attributes = b.attributes;
  for (std::size_t i = 0; i < 3; ++i) attributes.ints.push_back(i < b.needed.size() && b.needed[i]);
  Tensors gradients = apply_multi(convolution_gradient_op, inputs, std::move(attributes));
  gradients.resize(b.inputs.size());
  return gradients;
}

const OpDef convolution_op{.name = "convolution",
                           .min_inputs = 2,
                           .max_inputs = 3,
                           .flags = takes_epilogue | is_internal,
                           .infer = infer_convolution,
                           .kernel = convolution_kernel,
                           .gradient = convolution_gradient,
                           .row_wise = always_row_wise,
                           .prepare = pack_constant_kernel<convolution_of, pack_for_forward>};

const OpDef pooled_convolution_op{
    .name = "pooled_convolution",
    .min_inputs = 2,
    .max_inputs = 3,
    .outputs = 2,
    .flags = is_internal,
    .infer = infer_convolution,
    .kernel = convolution_kernel,
    .gradient = convolution_gradient,
    .prepare = pack_constant_kernel<convolution_of, pack_for_forward>};

}  // namespace

Tensor convolution(const Tensor& x, const Tensor& kernel, const Sliding& sliding, Index groups) {
  return apply(
      convolution_op, {x, kernel},
      sliding_attributes(static_cast<Index>(FusedActivation::none), sliding, {groups, 1, 1, 0}));
}

Tensor as_pooled_convolution(const Node& node, const Tensor& x) {
  const Node& source = node_of(x);
  if (!source.is(convolution_op) || source.attributes.ints[groups_at] != 1) return {};
  const AxisPair pool = tiling_max_pool(node).value_or(AxisPair{1, 1});
  if (pool[0] * pool[1] == 1 || pool[0] * pool[1] > largest_fused_pool) return {};
  Attributes attributes = source.attributes;
  std::ranges::copy(pool, &attributes.ints[pool_at]);
  // A constant kernel is a sign that no gradient will be asked for.
  attributes.ints[notes_choices_at] = node_of(source.inputs[1]).is(constant_op) ? 0 : 1;
  const OriginScope scope(source.origin);
  return apply_multi(pooled_convolution_op, source.inputs, std::move(attributes))[0];
}

OpList convolution_ops() {
  return {&convolution_op, &pooled_convolution_op, &convolution_gradient_op};
}

}  // namespace switchyard::detail
