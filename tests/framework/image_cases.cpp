#include "framework/op_cases.hpp"
#include "ops/images.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;
using enum Padding;

Array one_to_nine() { return floats({1, 2, 3, 4, 5, 6, 7, 8, 9}, {1, 3, 3, 1}); }

// Scaled so that outputs are of the order of 1, as in a network.
Array random_kernel(const Shape& shape) {
  Array kernel = noise(shape, 2);
  const float scale = std::sqrt(static_cast<float>(shape[-1]) / static_cast<float>(shape.size()));
  for (float& value : kernel.mutable_values<float>()) value *= scale;
  return kernel;
}

// The large cases are there for the tuned kernels, and are slow on the general ones.
int probes_for(const Shape& x, const Shape& kernel) {
  return x.size() / x[-1] * kernel.size() > 50'000 ? 2 : 24;
}

struct ImageBlock {
  Sliding sliding{};
  Index groups = 1;
  Tensor (*activation)(const Tensor&) = ops::relu;
  AxisPair pool{1, 1};
};

// Convolution, bias, activation and max pooling, which the passes make one op of.
OpCase block(std::string name, const Shape& x, const Shape& kernel, const ImageBlock& b = {}) {
  return {std::move(name),
          [b](In in) {
            Tensor y = convolution(in[0], in[1], b.sliding, b.groups) + in[2];
            if (b.activation != nullptr) y = b.activation(y);
            return b.pool == AxisPair{1, 1} ? y : max_pooling(y, b.pool, {.strides = b.pool});
          },
          {noise(x), random_kernel(kernel), noise({kernel[-1]}, 3)},
          {},
          1,
          true,
          probes_for(x, kernel)};
}

OpCase transposed(std::string name, const Shape& x, const Shape& kernel,
                  const ops::PerAxis& strides = 1, const std::string& padding = "valid",
                  const ops::PerAxis& output_padding = {}, const ops::PerAxis& dilation_rate = 1) {
  return {std::move(name),
          [=](In in) {
            return ops::conv_transpose(in[0], in[1], strides, padding, output_padding,
                                       dilation_rate);
          },
          {noise(x), random_kernel(kernel)},
          {},
          1,
          true,
          probes_for(x, kernel)};
}

const AddOpCases by_hand([] {
  return std::vector<OpCase>{
      {"convolution",
       [](In in) { return convolution(in[0], in[1], {}); },
       {one_to_nine(), floats({1, 0, 0, 10}, {2, 2, 1, 1})},
       floats({51, 62, 84, 95}, {1, 2, 2, 1}),
       1},
      {"convolution with the odd cell of padding at the end",
       [](In in) {
         return convolution(in[0], in[1], {same, {2, 2}});
       },
       {one_to_nine(), floats({1, 0, 0, 10}, {2, 2, 1, 1})},
       floats({51, 3, 7, 9}, {1, 2, 2, 1}),
       1},
      {"causal dilated convolution",
       [](In in) {
         return convolution(in[0], in[1], {causal, {1, 1}, {2, 1}});
       },
       {floats({1, 2, 3, 4}, {1, 4, 1}), floats({10, 1}, {2, 1, 1})},
       floats({1, 2, 13, 24}, {1, 4, 1}),
       1},
      {"grouped convolution",
       [](In in) { return convolution(in[0], in[1], {}, 2); },
       {floats({1, 2, 3, 4}, {1, 1, 4}), floats({1, 100, 10, 1000}, {1, 2, 2})},
       floats({21, 4300}, {1, 1, 2}),
       1},
      {"transposed convolution",
       [](In in) { return ops::conv_transpose(in[0], in[1], 2); },
       {floats({1, 10}, {1, 2, 1}), floats({1, 2, 3}, {3, 1, 1})},
       floats({1, 2, 13, 20, 30}, {1, 5, 1}),
       1},
      {"transposed convolution with output padding",
       [](In in) { return ops::conv_transpose(in[0], in[1], 2, "same", 0); },
       {floats({1, 10}, {1, 2, 1}), floats({1, 2, 3}, {3, 1, 1})},
       floats({2, 13, 20}, {1, 3, 1}),
       1},
      {"max pooling",
       [](In in) {
         return max_pooling(-in[0], {2, 2}, {same, {2, 2}});
       },
       {one_to_nine()},
       floats({-1, -3, -7, -9}, {1, 2, 2, 1}),
       1},
      {"average pooling",
       [](In in) { return ops::average_pool(in[0], 2, 2, "same"); },
       {one_to_nine()},
       floats({3, 4.5, 7.5, 9}, {1, 2, 2, 1}),
       1},
      {"pooling of NaN",
       [](In in) {
         return max_pooling(in[0], {2, 1}, {valid, {2, 1}});
       },
       {floats({NAN, 1, 2, NAN, 3, 4}, {1, 6, 1})},
       floats({NAN, NAN, 4}, {1, 3, 1}),
       1,
       false},
      {"pooled convolution of NaN",
       [](In in) {
         return max_pooling(convolution(in[0], in[1], {}), {2, 1}, {valid, {2, 1}});
       },
       {floats({NAN, 1, 2, NAN, 3, 4}, {1, 6, 1}), floats({2}, {1, 1, 1})},
       floats({NAN, NAN, 8}, {1, 3, 1}),
       1,
       false},
  };
});

// Between them, these reach every tuned method, with ragged vectors, several bands and two workers.
const AddOpCases tuned_paths([] {
  return std::vector<OpCase>{
      block("first layer", {3, 30, 21, 1}, {3, 3, 1, 20}, {.pool = {2, 2}}),
      block("strided and padded", {2, 23, 30, 3}, {4, 3, 3, 35}, {{same, {2, 1}}, 1, ops::tanh}),
      block("strides beyond the window", {2, 8, 9, 5}, {1, 2, 5, 70}, {{valid, {3, 4}}}),
      block("dilated groups", {2, 7, 6, 6}, {2, 3, 3, 10}, {{same, {1, 1}, {3, 2}}, 2, nullptr}),
      block("many small images", {23, 2, 3, 4}, {3, 3, 4, 5}, {{same}}),
      block("deep", {2, 4, 90}, {8, 90, 9}, {{causal}}),
      block("long sequence", {1, 1100, 2}, {3, 2, 4}, {{causal, {1, 1}, {4, 1}}, 1, ops::sigmoid}),
      block("depthwise", {2, 13, 19, 21}, {3, 3, 1, 21}, {{same, {1, 2}}, 21}),
      block("depthwise in place", {3, 9, 16}, {4, 1, 16}, {.groups = 16}),
      block("Winograd with odd sizes", {2, 19, 13, 17}, {3, 3, 17, 18}, {{same}, 1, ops::tanh}),
      block("Winograd on a wide image", {1, 4, 104, 16}, {3, 3, 16, 16}),
      block("Winograd on small images", {5, 5, 4, 16}, {3, 3, 16, 16}),
      block("Winograd and sparse gradients", {3, 15, 13, 16}, {3, 3, 16, 19}, {.pool = {2, 2}}),
      block("sparse gradients with padding", {2, 40, 32}, {5, 32, 7}, {{same}, 1, nullptr, {3, 1}}),
      block("oblong pools", {2, 9, 11, 3}, {2, 2, 3, 17}, {{same}, 1, ops::sigmoid, {2, 3}}),
      {"pooled convolution by a constant kernel",
       [](In in) {
         const Tensor kernel = ops::constant(random_kernel({2, 3, 4}).astype(in[0].dtype()));
         return max_pooling(convolution(in[0], kernel, {}), {2, 1}, {valid, {2, 1}});
       },
       {noise({2, 9, 3})},
       {},
       1},
      {"convolution, twice differentiated",
       [](In in) {
         const Tensor y = convolution(in[0], in[1], {same, {2, 1}}, 2);
         const Tensors slopes = ops::gradients(ops::sum(ops::sin(y)), in);
         return slopes[0] + ops::sum(ops::square(slopes[1]));
       },
       {noise({2, 4, 3, 4}), random_kernel({2, 2, 2, 6})},
       {},
       1},
      {"transposed convolution, twice differentiated",
       [](In in) {
         const Tensor y = ops::conv_transpose(in[0], in[1], {2, 1}, "same");
         const Tensors slopes = ops::gradients(ops::sum(ops::sin(y)), in);
         return slopes[0] + ops::sum(ops::square(slopes[1]));
       },
       {noise({2, 3, 3, 2}), random_kernel({3, 2, 4, 2})},
       {},
       1},
      {"pooling, three times differentiated",
       [](In in) {
         const Tensor y = max_pooling(in[0], {3, 2}, {same, {2, 1}}) *
                          ops::average_pool(in[0], 2, {2, 1}, "same");
         const Tensor first = ops::gradients(ops::sin(y), in)[0];
         return ops::gradients(ops::square(first), in)[0];
       },
       {noise({2, 5, 3, 2})},
       {},
       1},
      transposed("transposed 3x3", {2, 5, 4, 16}, {3, 3, 18, 16}),
      transposed("transposed and padded", {2, 14, 9, 19}, {3, 4, 17, 19}, 2, "same"),
      transposed("transposed with gaps", {2, 3, 4, 5}, {2, 1, 3, 5}, {3, 2}, "valid", {2, 0}),
      transposed("transposed and dilated", {2, 6, 5}, {3, 2, 5}, 1, "same", {}, 2),
      {"overlapping max pooling",
       [](In in) {
         return max_pooling(in[0], {3, 2}, {same, {2, 1}});
       },
       {noise({3, 8, 5, 19})},
       {},
       1},
      {"overlapping average pooling",
       [](In in) {
         return ops::average_pool(in[0], {3, 4}, {1, 3}, "same");
       },
       {noise({3, 4, 8, 19})},
       {},
       1},
  };
});

}  // namespace
}  // namespace switchyard::tests
