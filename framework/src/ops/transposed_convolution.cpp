#include "ops/convolution.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

// ints are {0, the sliding, two output paddings or -1}, and the gradient adds two.
constexpr std::size_t output_padding_at = after_sliding;
constexpr std::size_t transposed_wanted_at = output_padding_at + 2;

// The window that would take the result of a transposed convolution back to `x`.
Window slide_back(const Dims& x, int axis, Index size, const Attributes& attributes) {
  if (axis >= spatial_rank(x)) return {};
  const Sliding sliding = read_sliding(attributes);
  Window w{unknown_size, x[axis + 1], size, sliding.strides[axis], sliding.dilations[axis]};
  const Index extra = attributes.integer(output_padding_at + axis);
  require(extra >= -1 && extra < w.stride, "the output padding {} is not below the stride {}",
          extra, w.stride);
  require(sliding.padding != Padding::causal, "a transposed convolution cannot be causal");
  if (w.output < 0) return w;
  require(w.output > 0, "axis {} of shape {} is empty", axis + 1, x);
  const Index last = Dims{w.output - 1, w.stride}.size();
  if (sliding.padding == Padding::valid) {
    w.input = last + (extra < 0 ? std::max(w.extent(), w.stride) : w.extent() + extra);
  } else {
    w.input = last + (extra < 0 ? w.stride : w.extent() % 2 + extra);
    w.before = centring_padding(w);
  }
  return w;
}

// A transposed convolution is the gradient, for its input, of this one.
Convolution reverse_of_transposed(const Dims& x, const Dims& kernel, const Attributes& attributes) {
  check_kernel(x, kernel);
  require(compatible(x.back(), kernel.back()), "needs {} channels, got shape {}", kernel.back(), x);
  return {.images = x[0],
          .channels = kernel[kernel.rank() - 2],
          .filters = kernel.back(),
          .vertical = slide_back(x, 0, kernel[0], attributes),
          .horizontal = slide_back(x, 1, kernel[1], attributes)};
}

void infer_transposed(Inference& in) {
  in.need_reals(0, 2);
  const Convolution c = reverse_of_transposed(in.shape(0), in.shape(1), in.attributes);
  require(in.attributes.ints.size() == transposed_wanted_at,
          "the attributes are not those of a transposed convolution");
  in.outputs[0].shape = image_shape(in.shape(0), c.vertical.input, c.horizontal.input, c.channels);
}

void transposed_kernel(Kernel& k) {
  const Convolution c = reverse_of_transposed(k.in(0).shape, k.in(1).shape, k.attributes());
  visit_real(k.in(0).dtype, [&]<class T>(T) {
    convolve(c,
             ConvolutionBackward<T>{.dy = k.in(0).as<T>(),
                                    .weights = k.in(1).as<T>(),
                                    .dx = k.out(0).as<T>(),
                                    .packed = static_cast<const float*>(k.prepared())},
             k);
  });
}

// Inputs are (dy, x, kernel), and outputs the gradients of the last two, or empty.
void infer_transposed_gradient(Inference& in) {
  const Convolution c = reverse_of_transposed(in.shape(1), in.shape(2), in.attributes);
  const Dims y = image_shape(in.shape(1), c.vertical.input, c.horizontal.input, c.channels);
  require(compatible(in.shape(0), y), "shape {} is not that of the convolution", in.shape(0));
  for (int i = 0; i < 2; ++i) {
    const bool is_wanted = in.attributes.ints[transposed_wanted_at + i] != 0;
    in.outputs[i].shape = is_wanted ? in.shape(i + 1) : Dims{0};
  }
}

void transposed_gradient_kernel(Kernel& k) {
  const Convolution c = reverse_of_transposed(k.in(1).shape, k.in(2).shape, k.attributes());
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

const OpDef transposed_gradient_op{.name = "transposed_convolution_gradient",
                                   .min_inputs = 3,
                                   .outputs = 2,
                                   .flags = is_internal,
                                   .infer = infer_transposed_gradient,
                                   .kernel = transposed_gradient_kernel};

Tensors transposed_gradient(const Backward& b) {
  Attributes attributes = b.attributes;
  for (const bool is_needed : b.needed) attributes.ints.push_back(is_needed);
  return apply_multi(transposed_gradient_op, {b.dy(), b.x(), b.inputs[1]}, std::move(attributes));
}

const OpDef transposed_op{
    .name = "transposed_convolution",
    .min_inputs = 2,
    .flags = is_internal,
    .infer = infer_transposed,
    .kernel = transposed_kernel,
    .gradient = transposed_gradient,
    .row_wise = always_row_wise,
    .prepare = pack_constant_kernel<reverse_of_transposed, pack_for_backward>};

}  // namespace

Tensor transposed_convolution(const Tensor& x, const Tensor& kernel, const Sliding& sliding,
                              const std::optional<AxisPair>& output_padding) {
  const AxisPair extra = output_padding.value_or(AxisPair{-1, -1});
  return apply(transposed_op, {x, kernel}, sliding_attributes(0, sliding, {extra[0], extra[1]}));
}

OpList transposed_convolution_ops() { return {&transposed_op, &transposed_gradient_op}; }

}  // namespace switchyard::detail
