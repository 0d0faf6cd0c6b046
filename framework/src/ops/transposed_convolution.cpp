#include "ops/composed/volumes.hpp"
#include "ops/convolution.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

// The window that would take the result of a transposed convolution back to `x`.
Window slide_back(const Dims& x, int axis, Index size, const TransposedSpec& spec) {
  if (axis >= spatial_rank(x)) return {};
  const Sliding& sliding = spec.sliding;
  check_sliding(sliding);
  Window w{unknown_size, x[axis + 1], size, sliding.strides[axis], sliding.dilations[axis]};
  const std::optional<Index>& extra = spec.output_padding[axis];
  require(extra.value_or(0) >= 0 && extra.value_or(0) < w.stride,
          "the output padding {} is not below the stride {}", extra.value_or(0), w.stride);
  require(sliding.padding != Padding::causal, "a transposed convolution cannot be causal");
  if (w.output < 0) return w;
  require(w.output > 0, "axis {} of shape {} is empty", axis + 1, x);
  const Index last = Dims{w.output - 1, w.stride}.size();
  if (sliding.padding == Padding::valid) {
    w.input = last + (extra ? w.extent() + *extra : std::max(w.extent(), w.stride));
  } else {
    w.input = last + (extra ? w.extent() % 2 + *extra : w.stride);
    w.before = centring_padding(w);
  }
  return w;
}

// A transposed convolution is the gradient, for its input, of this one.
Convolution reverse_of_transposed(const Dims& x, const Dims& kernel, const TransposedSpec& spec) {
  check_kernel(x, kernel);
  require(spec.output_padding[0].has_value() == spec.output_padding[1].has_value(),
          "needs an output padding for every axis or for none");
  require(compatible(x.back(), kernel.back()), "needs {} channels, got shape {}", kernel.back(), x);
  return {.images = x[0],
          .channels = kernel[kernel.rank() - 2],
          .filters = kernel.back(),
          .vertical = slide_back(x, 0, kernel[0], spec),
          .horizontal = slide_back(x, 1, kernel[1], spec)};
}

void infer_transposed(Inference& in) {
  in.need_reals(0, 2);
  const Convolution c =
      reverse_of_transposed(in.shape(0), in.shape(1), in.attributes<TransposedSpec>());
  in.outputs[0].shape = image_shape(in.shape(0), c.vertical.input, c.horizontal.input, c.channels);
}

void transposed_kernel(Kernel& k) {
  const Convolution c =
      reverse_of_transposed(k.in(0).shape, k.in(1).shape, k.attributes<TransposedSpec>());
  visit_real(k.in(0).dtype, [&]<class T>(T) {
    convolve(c,
             ConvolutionBackward<T>{.dy = k.in(0).as<T>(),
                                    .weights = k.in(1).as<T>(),
                                    .dx = k.out(0).as<T>(),
                                    .packed = static_cast<const float*>(k.prepared())},
             k);
  });
}

// Inputs are (dy, x, kernel), and outputs the gradients of the last two.
void infer_transposed_gradient(Inference& in) {
  const Convolution c =
      reverse_of_transposed(in.shape(1), in.shape(2), in.attributes<TransposedSpec>());
  const Dims y = image_shape(in.shape(1), c.vertical.input, c.horizontal.input, c.channels);
  require(compatible(in.shape(0), y), "shape {} is not that of the convolution", in.shape(0));
  for (int i = 0; i < 2; ++i)
    in.set_if_wanted(i, in.attributes<TransposedSpec>().wanted[i], in.shape(i + 1));
}

void transposed_gradient_kernel(Kernel& k) {
  const Convolution c =
      reverse_of_transposed(k.in(1).shape, k.in(2).shape, k.attributes<TransposedSpec>());
  visit_real(k.in(0).dtype, [&]<class T>(T) {
    const T* dy = k.in(0).as<T>();
    const T* kernel = k.in(2).as<T>();
    if (k.out(0).size > 0)
      convolve(c, ConvolutionForward<T>{.x = dy, .weights = kernel, .y = k.out(0).as<T>()}, k);
    if (k.out(1).size == 0) return;
    convolve(c,
             ConvolutionBackward<T>{
                 .dy = k.in(1).as<T>(), .x = dy, .weights = kernel, .dweights = k.out(1).as<T>()},
             k);
  });
}

extern const OpDef transposed_op;

Tensors second_transposed_gradient(const Backward& b) {
  return second_product_gradient(
      b, [&](const Tensors& operands) { return apply(transposed_op, operands, b.settings); },
      [&](const Tensors& operands, int side) {
        TransposedSpec one = b.attributes<TransposedSpec>();
        one.wanted = {side == 0, side == 1, false};
        return apply_multi(b.op, {b.inputs[0], operands[0], operands[1]}, one)[side];
      });
}

constinit const OpDef transposed_gradient_op{.name = "transposed_convolution_gradient",
                                             .min_inputs = 3,
                                             .outputs = 2,
                                             .flags = is_internal,
                                             .infer = infer_transposed_gradient,
                                             .kernel = transposed_gradient_kernel,
                                             .gradient = second_transposed_gradient,
                                             .row_wise = never_row_wise};

Tensors transposed_gradient(const Backward& b) {
  TransposedSpec spec = b.attributes<TransposedSpec>();
  spec.wanted = {b.needed[0], b.needed[1], false};
  return apply_multi(transposed_gradient_op, {b.dy(), b.x(), b.inputs[1]}, spec);
}

constinit const OpDef transposed_op{
    .name = "transposed_convolution",
    .min_inputs = 2,
    .saved = &saved_as<TransposedSpec>,
    .infer = infer_transposed,
    .kernel = transposed_kernel,
    .gradient = transposed_gradient,
    .row_wise = row_wise_in_first_input,
    .prepare = pack_constant_kernel<TransposedSpec, reverse_of_transposed, pack_for_backward>,
    .prepared_inputs = 1U << 1,
    .prepares_alike = have_same_geometry<TransposedSpec, reverse_of_transposed>};

}  // namespace

OpList transposed_convolution_ops() { return {&transposed_op, &transposed_gradient_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::conv_transpose(const Tensor& x, const Tensor& kernel, const PerAxis& strides,
                           const std::string& padding, const PerAxis& output_padding,
                           const PerAxis& dilation_rate) {
  if (dims_of(x).rank() == 5) {
    return in_context("conv_transpose", [&] {
      return conv_transpose_volume(x, kernel, strides, padding, output_padding, dilation_rate);
    });
  }
  TransposedSpec spec;
  in_context("conv_transpose", [&] {
    const int rank = spatial_rank(dims_of(x));
    spec.sliding = sliding_of(rank, strides, padding, dilation_rate);
    if (output_padding.list.empty()) return;
    const AxisPair extra = pair_of("output_padding", output_padding, rank);
    spec.output_padding = {extra[0], extra[1]};
  });
  return apply(transposed_op, real_operands(x, kernel), spec);
}

}  // namespace switchyard
