// Convolution, alone or with the max pooling after it.
#include "ops/convolution.hpp"

#include "ops/composed/volumes.hpp"
#include "ops/epilogue.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

// A choice is noted in one byte.
constexpr Index largest_fused_pool = 256;

// Leaves out the outputs that fill no pool.
Window cut_to_pools(Window window, Index pool) {
  if (window.output < 0 || pool == 1) return window;
  require(window.output >= pool, "a pool of {} does not fit {} outputs", pool, window.output);
  window.output -= window.output % pool;
  return window;
}

Convolution convolution_of(const Dims& x, const Dims& kernel, const ConvolutionSpec& spec) {
  check_kernel(x, kernel);
  const Index groups = spec.groups;
  require(groups >= 1 && kernel.back() % groups == 0, "{} filters do not make {} equal groups",
          kernel.back(), groups);
  const Index channels = kernel[kernel.rank() - 2] * groups;
  require(compatible(x.back(), channels), "needs {} channels, got shape {}", channels, x);
  check_sliding(spec.sliding);
  require(spec.sliding.padding != Padding::causal || spatial_rank(x) == 1,
          "only a sequence takes \"causal\" padding");
  return {.images = x[0],
          .channels = channels,
          .filters = kernel.back(),
          .groups = groups,
          .vertical = cut_to_pools(slide(x, 0, kernel[0], spec.sliding), spec.pool[0]),
          .horizontal = cut_to_pools(slide(x, 1, kernel[1], spec.sliding), spec.pool[1]),
          .activation = spec.activation,
          .pool_height = spec.pool[0],
          .pool_width = spec.pool[1]};
}

void infer_convolution(Inference& in) {
  in.need_reals(0, in.count());
  const auto& spec = in.attributes<ConvolutionSpec>();
  const Convolution c = convolution_of(in.shape(0), in.shape(1), spec);
  require(in.count() == 2 || in.shape(2) == Dims{c.filters}, "needs a bias of {} values",
          c.filters);
  const auto pools = [](const Window& w, Index pool) {
    return w.output < 0 ? unknown_size : w.output / pool;
  };
  Dims shape = image_shape(in.shape(0), pools(c.vertical, c.pool_height),
                           pools(c.horizontal, c.pool_width), c.filters);
  in.outputs[0].shape = shape;
  if (in.outputs.size() == 1) return;
  shape.back() = choices_stride(c.filters);
  in.outputs[1] = spec.notes_choices ? Type{uint8, shape} : Type::left_out(uint8);
}

void convolution_kernel(Kernel& k) {
  const Convolution c =
      convolution_of(k.in(0).shape, k.in(1).shape, k.attributes<ConvolutionSpec>());
  const Finish finish = c.image_size() > 0 ? finish_after(c.activation, k) : Finish{};
  visit_real(k.in(0).dtype, [&]<class T>(T) {
    convolve(
        c,
        ConvolutionForward<T>{.x = k.in(0).as<T>(),
                              .weights = k.in(1).as<T>(),
                              .bias = k.count() == 3 ? k.in(2).as<T>() : nullptr,
                              .y = k.out(0).as<T>(),
                              .choices = c.pool_area() > 1 ? k.out(1).as<std::uint8_t>() : nullptr,
                              .packed = static_cast<const float*>(k.prepared()),
                              .bounds = finish.bounds,
                              .finisher = finish.finisher},
        k);
  });
}

// Inputs are (dy, x, kernel, y[, choices]). Outputs are the gradients of x, the kernel and the
// bias.
void infer_convolution_gradient(Inference& in) {
  require(compatible(in.shape(0), in.shape(3)), "shape {} is not that of the convolution",
          in.shape(0));
  const std::array shapes{in.shape(1), in.shape(2), Dims{in.shape(2).back()}};
  for (int i = 0; i < 3; ++i)
    in.set_if_wanted(i, in.attributes<ConvolutionSpec>().wanted[i], shapes[i]);
}

void convolution_gradient_kernel(Kernel& k) {
  const Convolution c =
      convolution_of(k.in(1).shape, k.in(2).shape, k.attributes<ConvolutionSpec>());
  visit_real(k.in(0).dtype, [&]<class T>(T) {
    convolve(
        c,
        ConvolutionBackward<T>{.dy = k.in(0).as<T>(),
                               .y = k.in(3).as<T>(),
                               .choices = k.count() == 5 ? k.in(4).as<std::uint8_t>() : nullptr,
                               .x = k.in(1).as<T>(),
                               .weights = k.in(2).as<T>(),
                               .dx = k.out(0).as<T>(),
                               .dweights = k.out(1).as<T>(),
                               .dbias = k.out(2).as<T>()},
        k);
  });
}

// ops::gradients sees the graph before anything is fused, so this is of a plain convolution.
Tensors second_convolution_gradient(const Backward& b) {
  const auto& spec = b.attributes<ConvolutionSpec>();
  require(b.inputs.size() == 4 && spec.activation == FusedActivation::none,
          "a fused convolution cannot be differentiated again");
  const Tensor& dy = b.inputs[0];
  Tensors results = second_product_gradient(
      b,
      [&](const Tensors& operands) {
        return convolution(operands[0], operands[1], spec.sliding, spec.groups);
      },
      [&](const Tensors& operands, int side) {
        ConvolutionSpec one = spec;
        one.wanted = {side == 0, side == 1, false};
        return apply_multi(b.op, {dy, operands[0], operands[1], dy}, one)[side];
      });
  if (b.gradients[2].defined()) {
    const Tensor term = broadcast_like(b.gradients[2], dy);
    results[0] = results[0].defined() ? results[0] + term : term;
  }
  return results;
}

constinit const OpDef convolution_gradient_op{.name = "convolution_gradient",
                                              .min_inputs = 4,
                                              .max_inputs = 5,
                                              .outputs = 3,
                                              .flags = is_internal,
                                              .infer = infer_convolution_gradient,
                                              .kernel = convolution_gradient_kernel,
                                              .gradient = second_convolution_gradient,
                                              .row_wise = never_row_wise};

// The second output of a pooled convolution, which is run again if it noted no choices.
Tensor choices_of(const Backward& b) {
  ConvolutionSpec spec = b.attributes<ConvolutionSpec>();
  if (std::exchange(spec.notes_choices, true)) return b.outputs[1];
  return apply_multi(b.op, b.inputs, spec)[1];
}

Tensors convolution_gradient(const Backward& b) {
  ConvolutionSpec spec = b.attributes<ConvolutionSpec>();
  // Without an activation y is not read, and need not stay in memory.
  Tensors inputs{b.dy(), b.x(), b.inputs[1],
                 spec.activation == FusedActivation::none ? b.dy() : b.y()};
  if (b.outputs.size() == 2) inputs.push_back(choices_of(b));
  std::ranges::copy(b.needed, spec.wanted.begin());
  Tensors gradients = apply_multi(convolution_gradient_op, inputs, spec);
  gradients.resize(b.inputs.size());
  return gradients;
}

Tensor unpooled(const Tensors& inputs, const ConvolutionSpec& spec) {
  return finish_product(convolution(inputs[0], inputs[1], spec.sliding, spec.groups), inputs,
                        spec.activation);
}

Tensors decompose_convolution(const Tensors& inputs, const Attributes& attributes) {
  const auto& spec = attributes.as<ConvolutionSpec>();
  if (inputs.size() == 2 && spec.activation == FusedActivation::none) return {};
  return {unpooled(inputs, spec)};
}

// No primitive gives the choices that a fused gradient reads.
Tensors decompose_pooled(const Tensors& inputs, const Attributes& attributes) {
  const auto& spec = attributes.as<ConvolutionSpec>();
  if (spec.notes_choices) return {};
  return {max_pooling(unpooled(inputs, spec), spec.pool, {.strides = spec.pool}), left_out()};
}

constexpr auto pack_kernel =
    pack_constant_kernel<ConvolutionSpec, convolution_of, pack_for_forward>;
constexpr auto packs_alike = have_same_geometry<ConvolutionSpec, convolution_of>;

constinit const OpDef convolution_op{.name = "convolution",
                                     .min_inputs = 2,
                                     .max_inputs = 3,
                                     .flags = takes_finish,
                                     .saved = &saved_as<ConvolutionSpec>,
                                     .infer = infer_convolution,
                                     .kernel = convolution_kernel,
                                     .gradient = convolution_gradient,
                                     .row_wise = row_wise_in_first_input,
                                     .decompose = decompose_convolution,
                                     .prepare = pack_kernel,
                                     .epilogue = &epilogue_in<ConvolutionSpec>,
                                     .prepared_inputs = 1U << 1,
                                     .prepares_alike = packs_alike};

constinit const OpDef pooled_convolution_op{.name = "pooled_convolution",
                                            .min_inputs = 2,
                                            .max_inputs = 3,
                                            .outputs = 2,
                                            .flags = is_internal,
                                            .infer = infer_convolution,
                                            .kernel = convolution_kernel,
                                            .gradient = convolution_gradient,
                                            .row_wise = row_wise_in_first_input,
                                            .decompose = decompose_pooled,
                                            .prepare = pack_kernel,
                                            .prepared_inputs = 1U << 1,
                                            .prepares_alike = packs_alike};

}  // namespace

Tensor convolution(const Tensor& x, const Tensor& kernel, const Sliding& sliding, Index groups) {
  return apply(convolution_op, {x, kernel}, ConvolutionSpec{sliding, groups});
}

bool is_pointwise_convolution(const Node& node) {
  if (!node.is(convolution_op) || !dims_of(node.inputs[0]).ranked()) return false;
  const auto& spec = node.attributes.as<ConvolutionSpec>();
  const Convolution c = convolution_of(dims_of(node.inputs[0]), dims_of(node.inputs[1]), spec);
  const auto keeps_pixels = [](const Window& w) { return w.size == 1 && w.stride == 1; };
  return c.groups == 1 && c.activation == FusedActivation::none && !spec.sliding.has_zeros() &&
         keeps_pixels(c.vertical) && keeps_pixels(c.horizontal);
}

std::optional<Convolution> depthwise_geometry(const Node& node) {
  if (!node.is(convolution_op) || !dims_of(node.inputs[0]).ranked()) return {};
  const Convolution c = convolution_of(dims_of(node.inputs[0]), dims_of(node.inputs[1]),
                                       node.attributes.as<ConvolutionSpec>());
  return c.is_depthwise() ? std::optional(c) : std::nullopt;
}

Tensor as_pooled_convolution(const Node& node, const Tensor& x) {
  const Node& source = node_of(x);
  if (!source.is(convolution_op)) return {};
  ConvolutionSpec spec = source.attributes.as<ConvolutionSpec>();
  spec.pool = tiling_max_pool(node).value_or(AxisPair{1, 1});
  const Index area = spec.pool[0] * spec.pool[1];
  if (spec.groups != 1 || area == 1 || area > largest_fused_pool) return {};
  // A constant kernel is a sign that no gradient will be asked for.
  spec.notes_choices = !node_of(source.inputs[1]).is(constant_op);
  const OriginScope scope(source.origin);
  return apply_multi(pooled_convolution_op, source.copy_of_inputs(), spec)[0];
}

Tensor as_padded_convolution(const Node& node, const Tensors& inputs) {
  if (!node.is(convolution_op) || !dims_of(inputs[1]).ranked()) return {};
  ConvolutionSpec spec = node.attributes.as<ConvolutionSpec>();
  const Dims& kernel = dims_of(inputs[1]);
  const auto sliding = with_padding_of(inputs[0], {kernel[0], kernel[1]}, spec.sliding);
  if (!sliding) return {};
  spec.sliding = *sliding;
  Tensors unpadded = inputs;
  unpadded[0] = node_of(inputs[0]).inputs[0];
  return apply(convolution_op, std::move(unpadded), spec);
}

OpList convolution_ops() {
  return {&convolution_op, &pooled_convolution_op, &convolution_gradient_op};
}

}  // namespace detail

using namespace detail;

Tensor ops::conv(const Tensor& x, const Tensor& kernel, const PerAxis& strides,
                 const std::string& padding, const PerAxis& dilation_rate) {
  if (dims_of(x).rank() == 5)
    return in_context("conv",
                      [&] { return conv_volume(x, kernel, strides, padding, dilation_rate); });
  const ConvolutionSpec spec = in_context("conv", [&] {
    check_kernel(dims_of(x), dims_of(kernel));
    const int rank = spatial_rank(dims_of(x));
    const Index channels = dims_of(x).back(), in_group = dims_of(kernel)[rank];
    require(channels < 0 || channels % in_group == 0,
            "a kernel for {} channels does not suit an input of shape {}", in_group, dims_of(x));
    return ConvolutionSpec{sliding_of(rank, strides, padding, dilation_rate),
                           std::max<Index>(channels / in_group, 1)};
  });
  return apply(convolution_op, real_operands(x, kernel), spec);
}

// The tuned kernel has one output for each channel, so a multiplier repeats channels.
Tensor ops::depthwise_conv(const Tensor& x, const Tensor& kernel, const PerAxis& strides,
                           const std::string& padding, const PerAxis& dilation_rate) {
  const Dims& sizes = dims_of(kernel);
  const int last = sizes.rank() - 1;
  require(last >= 2 && sizes.known() && x.rank() == sizes.rank() &&
              compatible(dims_of(x).back(), sizes[last - 1]),
          "depthwise_conv: a kernel of shape {} does not suit an input of shape {}", sizes,
          dims_of(x));
  const Index channels = sizes[last - 1], multiplier = sizes[last];
  Extents fixed = extents_of(x);
  fixed.back() = channels;
  const Tensor input = dims_of(x).back() < 0 ? reshape(x, fixed) : x;
  const Dims grouped = sizes.slice(0, last - 1).followed_by({1, channels * multiplier});
  return conv(channels == 1 ? input : repeat(input, multiplier, -1),
              reshape(kernel, grouped.to_shape()), strides, padding, dilation_rate);
}

}  // namespace switchyard
