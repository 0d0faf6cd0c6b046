#include "framework/op_cases.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

// x w^n, with its own n for each row.
Tensor powers(In in) {
  const auto turn = [&](Tensor v, Tensor left) { return Tensors{v * in[2], left - 1}; };
  return while_loop([](Tensor, Tensor left) { return left > 0; }, turn, {in[0], in[1]})[0];
}

std::vector<Array> power_inputs() { return {column({1, 2, 3}), ints({2, 0, 3}), floats({0.5})}; }

Tensor running_sums(In in, const ScanOptions& options) {
  const auto step = [](Tensor sum, Tensor x) { return Tensors{sum + x, sum + x}; };
  const auto [last, sums] = scan(step, {zeros({shape(in[0])[0]}, in[0].dtype())}, {in[0]}, options);
  return concatenate({sums[0], expand_dims(last[0], 1)}, 1);
}

Array two_sequences() { return floats({1, 2, 3, 4, 5, 6}, {2, 3}); }

// Each row's weights are summed over many turns, in products of few rows.
Tensor many_products(In in) {
  const auto turn = [&](Tensor, Tensor h) {
    return ops::tanh(matmul(h, in[1])) + matmul(h, transpose(in[1])) * 0.1;
  };
  return fori_loop(0, 60, [&](Tensor i, Tensor h) { return h * 0.9 + turn(i, h) * 0.1; },
                   {in[0]})[0];
}

const AddOpCases loop_cases([] {
  return std::vector<OpCase>{
      {"while_loop for each row", powers, power_inputs(), column({0.25, 2, 0.375}), 2},
      {"second order through a loop",
       [](In in) {
         const Tensors slopes = gradients(square(powers(in)), {in[0], in[2]});
         return slopes[0] * slopes[1];
       },
       power_inputs(),
       {},
       2},
      {"a variable that is overwritten",
       [](In in) { return fori_loop(0, in[1], [&](Tensor, Tensor) { return in[2]; }, {in[0]})[0]; },
       power_inputs(), column({0.5, 2, 0.5}), 2},
      {"a variable without rows comes out with them",
       [](In in) {
         return fori_loop(0, in[1], [](Tensor, Tensor v) { return v * v; }, {in[2]})[0] * in[0];
       },
       power_inputs(), column({0.0625, 1, 3.0 / 256}), 2},
      {"a variable that the body gives rows",
       [](In in) {
         return fori_loop(0, in[1], [&](Tensor, Tensor sum) { return sum + in[0]; }, {in[2]})[0];
       },
       power_inputs(), column({2.5, 0.5, 9.5}), 2},
      {"scan",
       [](In in) { return running_sums(in, {.axis = 1}); },
       {two_sequences()},
       floats({1, 3, 6, 6, 4, 9, 15, 15}, {2, 4}),
       1},
      {"scan in reverse",
       [](In in) { return running_sums(in, {.axis = 1, .reverse = true}); },
       {two_sequences()},
       floats({6, 5, 3, 6, 15, 11, 6, 15}, {2, 4}),
       1},
      {"scan to each row's length, in reverse",
       [](In in) { return running_sums(in, {.axis = 1, .reverse = true, .row_lengths = in[1]}); },
       {two_sequences(), ints({2, 0})},
       floats({3, 2, 0, 3, 0, 0, 0, 0}, {2, 4}),
       2},
      {"scan over the rows",
       [](In in) {
         const auto step = [](Tensor product, Tensor x) { return Tensors{product * x, product}; };
         return scan(step, {ones({3}, in[0].dtype())}, {in[0]}).stacked[0];
       },
       {two_sequences()},
       floats({1, 1, 1, 1, 2, 3}, {2, 3}),
       1},
      {"second order through a scan",
       [](In in) { return gradients(ops::sin(running_sums({square(in[0])}, {.axis = 1})), in)[0]; },
       {noise({2, 3})},
       {},
       1},
      {"products over many turns", many_products, {noise({5, 3}), noise({3, 3}, 2)}, {}, 1},
  };
});

}  // namespace
}  // namespace switchyard::tests
