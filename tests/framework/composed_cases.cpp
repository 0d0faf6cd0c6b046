// Sums and orders along an axis, and the ops that are made of others.
#include <numbers>

#include "framework/op_cases.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

constexpr float pi = std::numbers::pi_v<float>;

Array unsorted_grid() { return floats({3, 1, 2, 5, 4, 6}, {2, 3}); }

std::vector<OpCase> entry_cases() {
  return {
      {"cumsum",
       [](In in) { return cumsum(in[0], -1); },
       {unsorted_grid()},
       floats({3, 4, 6, 5, 9, 15}, {2, 3}),
       1},
      {"cumsum of booleans over the rows",
       [](In in) { return cumsum(in[0] > 2, 0); },
       {unsorted_grid()},
       ints({1, 0, 0, 2, 1, 1}, {2, 3}),
       0,
       false},
      {"sort",
       [](In in) { return sort(in[0]); },
       {unsorted_grid()},
       floats({1, 2, 3, 4, 5, 6}, {2, 3}),
       1},
      {"argsort keeps ties in order and NaN last",
       [](In in) { return argsort(in[0], 0); },
       {column({2, NAN, 1, 2, 1})},
       ints({2, 4, 0, 3, 1}, {5, 1}),
       0,
       false},
      {"segment_sum",
       [](In in) { return segment_sum(in[0], in[1], 3); },
       {column({1, 2, 4, 8}), ints({2, -1, 2, 0})},
       column({8, 0, 5})},
      {"scatter",
       [](In in) {
         return scatter(in[1], in[0], {2, 2});
       },
       {floats({1, 2, 4}), ints({1, 0, 0, 1, 1, 0}, {3, 2})},
       floats({0, 2, 5, 0}, {2, 2})},
      {"slice_update moves a start that is too late",
       [](In in) {
         return slice_update(in[0], {0, in[2]}, in[1]);
       },
       {unsorted_grid(), floats({7, 8, 9, 0}, {2, 2}), Array(2)},
       floats({3, 7, 8, 5, 9, 0}, {2, 3}),
       2},
      {"roll",
       [](In in) { return roll(in[0], -4, 1); },
       {unsorted_grid()},
       floats({1, 2, 3, 4, 6, 5}, {2, 3}),
       1},
      {"tile and repeat",
       [](In in) { return tile(repeat(in[0], 2, 1), {2}); },
       {floats({1, 2}, {1, 2})},
       floats({1, 1, 2, 2, 1, 1, 2, 2}, {1, 8}),
       1},
      {"triangles",
       [](In in) { return tril(in[0]) - triu(in[0], 2); },
       {unsorted_grid()},
       floats({3, 0, -2, 5, 4, 0}, {2, 3})},
      {"reflections wider than the axis",
       [](In in) {
         return pad(in[0], {{0, 0}, {3, 1}}, "reflect") * 10 +
                pad(in[0], {{0, 0}, {3, 1}}, "symmetric");
       },
       {floats({1, 2}, {1, 2})},
       floats({22, 12, 21, 11, 22, 12}, {1, 6}),
       1},
      {"take_along_axis broadcasts",
       [](In in) { return take_along_axis(in[0], in[1], 1); },
       {unsorted_grid(), ints({2, 0}, {1, 2})},
       floats({2, 3, 6, 5}, {2, 2}),
       1},
  };
}

std::vector<OpCase> function_cases() {
  return {
      {"arctan2 in each quadrant",
       [](In in) { return arctan2(in[0], in[1]); },
       {floats({1, 2, -1, -3, 0}), floats({-1, 0, -1, 3, 2})},
       floats({0.75F * pi, pi / 2, -0.75F * pi, -pi / 4, 0}),
       2},
      {"inverse circular functions",
       [](In in) { return arcsin(ops::sin(in[0])) + arccos(ops::cos(in[0] + 1.6)); },
       {floats({-1.2, 0, 0.3, 1.1})},
       floats({-0.8, 1.6, 2.2, 3.8}),
       1},
      {"inverse hyperbolic functions",
       [](In in) {
         return arcsinh(ops::sinh(in[0] * 25)) + arccosh(ops::cosh(in[0] + 2)) +
                arctanh(ops::tanh(in[0]));
       },
       {floats({-1, 0, 0.1, 1})},
       floats({-25, 2, 4.7, 29}),
       1},
      {"logsumexp",
       [](In in) { return logsumexp(ops::log(in[0]) + 100, 1) - 100; },
       {unsorted_grid()},
       floats({std::log(6.F), std::log(15.F)}),
       1},
      {"norms",
       [](In in) {
         return stack({norm(in[0]), norm(in[0], {}, false, 1), norm(in[0], {}, false, INFINITY),
                       norm(in[0], 0, false, -1)});
       },
       {floats({3, -4})},
       floats({5, 7, 4, 12.F / 7})},
      {"rotary_embedding",
       [](In in) { return rotary_embedding(in[0], {.max_wavelength = 4}); },
       {floats({1, 2, 3, 4, 1, 0, 0, 1}, {1, 2, 4})},
       floats({1, 2, 3, 4, std::cos(1.F), -std::sin(0.5F), std::sin(1.F), std::cos(0.5F)},
              {1, 2, 4}),
       1},
      {"interleaved rotary_embedding at given positions",
       [](In in) {
         return rotary_embedding(in[0],
                                 {.positions = in[1], .max_wavelength = 4, .interleaved = true});
       },
       {floats({1, 0, 0, 1}, {1, 1, 1, 4}), ints({2}, {1, 1})},
       floats({std::cos(2.F), std::sin(2.F), -std::sin(1.F), std::cos(1.F)}, {1, 1, 1, 4}),
       2},
  };
}

std::vector<OpCase> layer_cases() {
  return {
      {"dot_product_attention",
       [](In in) { return dot_product_attention(in[0], in[1], in[1], {.is_causal = true}); },
       {noise({2, 3, 4, 2}), noise({2, 3, 2, 2}, 2)},
       {},
       2},
      {"resize",
       [](In in) { return ops::image::resize(in[0], 1, 6); },
       {unsorted_grid().reshape({1, 2, 3, 1})},
       floats({4, 3.625, 2.875, 2.875, 3.625, 4}, {1, 1, 6, 1}),
       1},
      {"conv of volumes",
       [](In in) {
         return conv(in[0], in[1], {2, 1, 1}, "same");
       },
       {noise({2, 4, 2, 3, 4}), noise({3, 2, 2, 2, 2}, 2)},
       {},
       1},
  };
}

const AddOpCases entries(entry_cases), functions(function_cases), of_layers(layer_cases);

}  // namespace
}  // namespace switchyard::tests
