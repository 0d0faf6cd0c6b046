// Element-wise ops in a row, alone and after a product.
#include "framework/op_cases.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

Tensor long_chain(In in) {
  Tensor y = in[0];
  for (int i = 0; i < 40; ++i) y = ops::sin(y) * 0.9 + in[i % in.size()] * 0.1;
  return y;
}

const AddOpCases chains([] {
  std::vector<OpCase> cases{
      {"a chain that reads its terms more than once",
       [](In in) {
         const Tensor h = in[0] * in[1] + 0.5;
         return where(h > in[1], h * sigmoid(h), gelu(h, true) - cast(in[0] < 0, in[0].dtype()));
       },
       {noise({5, 333}, 1), noise({333}, 2)},
       {},
       1},
      {"a chain whose inner term is read outside it",
       [](In in) {
         const Tensor h = ops::exp(in[0] * 0.5);
         return (h + 1) * sum(h, -1, true);
       },
       {noise({4, 21})},
       {},
       1},
      {"every part of a surround, and parts in another order",
       [](In in) {
         const Tensor whole = (clip(ops::erf(in[0] * 0.7 - 0.2), -0.5, 0.6) * 3 + 1) * in[1];
         return whole + 2 * ops::exp(1 - relu(in[0] + 0.5) * in[0]) +
                maximum(0.25, -0.5 * (in[0] - 1));
       },
       {floats({-3, 0, 3, 0.25}), floats({2})},
       floats({6.436564F, 6.600348F, 5.850150F, 6.712848F})},
      {"more terms and inputs than one chain holds",
       long_chain,
       {noise({3, 70}, 1), noise({70}, 2), noise({3, 1}, 3), noise({}, 4), noise({3, 70}, 5),
        noise({1, 70}, 6), noise({1}, 7), noise({3, 70}, 8)}},
      {"a chain that gives truths",
       [](In in) { return !((in[0] * 2 > in[1]) & (in[1] != 0)); },
       {noise({7, 45}, 1), noise({7, 1}, 2)},
       {},
       0,
       false},
      {"a product that the next step broadcasts",
       [](In in) { return relu6(matmul(in[0], in[1]) + in[2]); },
       {noise({1, 9}, 1), noise({9, 20}, 2), noise({5, 20}, 3)}},
      {"limits that exclude zero after a relu",
       [](In in) { return minimum(relu(matmul(in[0], in[1])), -1); },
       {noise({2, 3}, 1), noise({3, 1}, 2)},
       floats({-1, -1}, {2, 1}),
       1,
       false},
      {"a step after tanh",
       [](In in) { return clip(ops::tanh(matmul(in[0], in[1])), -0.25, 0.5); },
       {noise({9, 30}, 1), noise({30, 140}, 2)},
       {},
       1},
      {"a leaky convolution that is pooled",
       [](In in) {
         return max_pool(leaky_relu(conv(in[0], in[1]) + in[2]), {2, 2});
       },
       {noise({2, 9, 8, 3}, 1), noise({3, 3, 3, 18}, 2), noise({18}, 3)},
       {},
       1},
      {"a falling function is not pooled first",
       [](In in) {
         return max_pool(relu(conv(in[0], in[1]) * -2), {2, 2});
       },
       {noise({2, 9, 8, 3}, 1), noise({3, 3, 3, 18}, 2)},
       {},
       1}};
  for (const std::int64_t channels : {3, 16, 40, 700}) {
    cases.push_back({"a gate for each image and a scale for each channel",
                     [](In in) { return hard_silu(in[0] * in[1]) * in[2] - in[3]; },
                     {noise({3, 2100 / channels, channels}, 1), noise({3, 1, channels}, 2),
                      noise({channels}, 3), noise({2100 / channels, 1}, 4)},
                     {},
                     2});
  }
  for (const std::int64_t size : {1, 3}) {
    cases.push_back({"a convolution with an activation and a shortcut",
                     [](In in) { return silu(conv(in[0], in[1], 1, "same")) + in[0]; },
                     {noise({2, 11, 10, 24}, 1), noise({size, size, 24, 24}, 2)},
                     {},
                     1});
  }
  for (const std::int64_t rows : {1, 3, 20, 70}) {
    cases.push_back({"a tied table, in blocks of every kind",
                     [](In in) { return gelu(matmul(in[0] / 8, transpose(in[1])) + in[2]); },
                     {noise({rows, 130}, 1), noise({803, 130}, 2), noise({803}, 3)},
                     {},
                     1,
                     true,
                     3});
  }
  for (const auto& [features, units] : {std::pair{40, 9}, {9, 48}}) {
    cases.push_back(
        {.name = "many rows by small weights, whose gradients take one pass",
         .build = [](In in) { return matmul(silu(in[0]), in[1]) + in[2]; },
         .inputs = {noise({3, 701, features}, 1), noise({features, units}, 2), noise({units}, 3)},
         .batched = 1,
         .probes = 2});
  }
  cases.push_back({"a product of several blocks each way, with a shortcut",
                   [](In in) { return relu6(matmul(in[0] / 32, in[1])) + in[2]; },
                   {noise({251, 530}, 1), noise({530, 403}, 2), noise({251, 403}, 3)},
                   {},
                   0,
                   false});
  return cases;
});

}  // namespace
}  // namespace switchyard::tests
