#include "framework/op_cases.hpp"
#include "ops/internal.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

Array left() { return floats({1, 2, 3, 4}, {2, 2}); }
Array right() { return floats({5, 6, 7, 8}, {2, 2}); }

OpCase contraction(const char* subscripts, std::vector<Array> inputs, std::optional<Array> expected,
                   int batched = 0) {
  return {subscripts, [subscripts](In in) { return einsum(subscripts, in); }, std::move(inputs),
          std::move(expected), batched};
}

const AddOpCases products([] {
  std::vector<OpCase> cases{
      {"matmul",
       [](In in) { return matmul(in[0], in[1]); },
       {left(), right()},
       floats({19, 22, 43, 50}, {2, 2}),
       1},
      {"matmul of vectors",
       [](In in) { return matmul(in[0], matmul(in[1], in[0])); },
       {floats({1, 2}), left()},
       27.0F},
      {"matmul of integers",
       [](In in) { return matmul(in[0], in[0]); },
       {left().astype(int32)},
       ints({7, 10, 15, 22}, {2, 2}),
       0,
       false},
      {"matmul with no depth",
       [](In in) { return matmul(in[0], in[1]); },
       {noise({2, 0}), noise({0, 3})},
       Array::zeros({2, 3}),
       1},
      {"one sparse row",
       [](In in) { return ops::tanh(matmul(relu(in[0]), in[1]) + in[2]); },
       {noise({1, 150}, 1), noise({150, 203}, 2), noise({203}, 3)},
       {},
       1},
      {"a zero does not hide a NaN",
       [](In in) { return matmul(in[0], in[1]); },
       {Array::zeros({1, 1}), floats(std::vector(64, std::nanf("")), {1, 64})},
       floats(std::vector(64, std::nanf("")), {1, 64}),
       1,
       false},
      {.name = "a wide input of many rows, which the gradient reads in strips",
       .build = [](In in) { return matmul(in[0] / 16, in[1]); },
       .inputs = {noise({390, 515}, 1), noise({515, 131}, 2)},
       .batched = 1,
       .probes = 2},
      {"batched matmul",
       [](In in) { return matmul(in[0], in[1]); },
       {noise({3, 1, 7, 19}, 1), noise({2, 19, 5}, 2)},
       {},
       1},
      {"tensordot", [](In in) { return tensordot(in[0], in[1]); }, {left(), right()}, 70.0F},
      {"tensordot of pairs",
       [](In in) { return tensordot(in[0], in[1], {0}, {-1}); },
       {left(), right()},
       floats({23, 31, 34, 46}, {2, 2})},
      contraction("ij,kj", {left(), right()}, floats({17, 23, 39, 53}, {2, 2}), 1),
      contraction("ji", {left()}, floats({1, 3, 2, 4}, {2, 2}), 1),
      contraction("ii", {left()}, 5.0F),
      contraction("ii->i", {left()}, floats({1, 4})),
      contraction("...j,...j->...", {left(), right()}, floats({17, 53}), 2),
      contraction("i,j->ji", {floats({1, 2}), floats({3, 4})}, floats({3, 6, 4, 8}, {2, 2}), 1),
      contraction("ij, jk, kl -> l", {left(), right(), left()}, floats({278, 412}), 1),
      contraction("bthd,hde->bte", {noise({3, 4, 2, 5}, 1), noise({2, 5, 3}, 2)}, {}, 1),
      {"softmax",
       [](In in) { return softmax(ops::log(in[0])); },
       {left()},
       floats({1 / 3.F, 2 / 3.F, 3 / 7.F, 4 / 7.F}, {2, 2}),
       1},
      {"log_softmax",
       [](In in) { return ops::exp(log_softmax(ops::log(in[0]), 0)); },
       {left()},
       floats({0.25, 1 / 3.F, 0.75, 2 / 3.F}, {2, 2})},
      {"wide softmax",
       [](In in) { return softmax(in[0] * 30) + log_softmax(in[0]); },
       {noise({3, 53})},
       {},
       1},
      {"cross-entropy",
       [](In in) { return ops::exp(-detail::sparse_cross_entropy(ops::log(in[0]), in[1])); },
       {left(), ints({1, 0})},
       floats({2 / 3.F, 3 / 7.F}),
       2},
      {"wide cross-entropy",
       [](In in) { return detail::sparse_cross_entropy(in[0], in[1]); },
       {noise({4, 3, 35}), labels({4, 3}, 35)},
       {},
       2},
      {"folded normalization",
       [](In in) { return relu((matmul(in[0], in[1]) + in[2] - in[3]) * in[4] + in[2]); },
       {noise({5, 7}, 1), noise({7, 9}, 2), noise({9}, 3), noise({9}, 4), noise({9}, 5)},
       {},
       1},
  };
  // Every tile height, ragged and whole panels, more than one depth block, and both ways to cut.
  const std::vector<std::array<int, 3>> sizes{
      {2, 3, 1},    {3, 70, 17},  {4, 67, 130},   {5, 16, 64},   {6, 9, 48},
      {13, 31, 33}, {9, 815, 70}, {50, 130, 256}, {211, 77, 93}, {7, 5, 1100}};
  const std::vector<Tensor (*)(const Tensor&)> activations{relu, ops::tanh, sigmoid};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto [rows, depth, units] = sizes[i];
    const auto build = [activation = activations[i % 3], scale = 1 / std::sqrt(depth)](In in) {
      return activation(matmul(in[0] * scale, in[1]) + in[2]);
    };
    cases.push_back({"dense " + std::to_string(i),
                     build,
                     {noise({rows, depth}, 1), noise({depth, units}, 2), noise({units}, 3)},
                     {},
                     1});
  }
  return cases;
});

}  // namespace
}  // namespace switchyard::tests
