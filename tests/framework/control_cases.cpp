#include "framework/op_cases.hpp"
#include "ops/effects.hpp"
#include "ops/internal.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

Array three_rows() { return column({-2, 1, 3}); }

Tensor by_size(In in) {
  return case_of({{in[0] > 2, [&] { return in[0] * in[1]; }}, {in[0] > 0, [&] { return in[1]; }}},
                 [&] { return square(in[0]); });
}

Tensor both_outputs(In in) {
  const Tensors out = multi::cond(
      in[0] > 0,
      [&] {
        return Tensors{in[0] * 2, in[0] * 3};
      },
      [&] {
        return Tensors{in[0], in[0] * in[0]};
      });
  return out[0] + out[1];
}

// The second derivative passes through each op that the first one made.
Tensor second_order(In in) {
  const Tensor picked =
      take(concatenate({ops::tanh(in[0]), slice(sigmoid(in[0]), {{}, {0, 1}})}, 1),
           constant(ints({0, 2, 2})), 1);
  return gradients(
      square(relu(matmul(picked + in[1], transpose(picked)))) + max(top_k(in[0], 1).values),
      {in[0]})[0];
}

Tensor with_effects(In in) {
  const Variable statistic(Array::zeros({}, in[0].dtype()));
  return detail::with_update(detail::with_loss(in[0], in[0]), statistic, sum(in[0]), 0.5,
                             detail::UpdateKind::statistic);
}

const AddOpCases control_cases([] {
  return std::vector<OpCase>{
      {"case_of for each row", by_size, {three_rows(), floats({5})}, floats({4, 5, 15}, {3, 1}), 1},
      {"cond with two outputs", both_outputs, {three_rows()}, floats({2, 5, 15}, {3, 1}), 1},
      {"training",
       [](In in) {
         return cond(
             training(), [&] { return in[0] * 2; }, [&] { return in[0]; });
       },
       {three_rows()},
       floats({-4, 2, 6}, {3, 1}),
       1},
      {"an unused print",
       [](In in) {
         return cond(
             sum(in[0]) > 99, [&] { return print("never", in[0]); }, [&] { return in[0]; });
       },
       {three_rows()},
       three_rows(),
       1},
      {"stop_gradient",
       [](In in) { return gradients(in[0] * stop_gradient(in[0]), {in[0]})[0]; },
       {three_rows()},
       three_rows(),
       1,
       false},
      {"second order", second_order, {noise({3, 2}), noise({3}, 2)}},
      {"second order through conditionals",
       [](In in) {
         const Tensors slopes = gradients(ops::sin(by_size(in) * in[1]), in);
         return slopes[0] * slopes[1];
       },
       {three_rows(), floats({5})},
       {},
       1},
      {"a tensor that a layer passes on",
       [](In in) { return Lambda([](const Tensor& x) { return x; })(in[0]); },
       {three_rows()},
       three_rows(),
       1},
      {"a draw for each row",
       [](In in) { return in[0] * random_uniform(shape(in[0]), in[0].dtype()); },
       {noise({5, 3})},
       {},
       1},
      {"repeated rows",
       [](In in) { return detail::repeat_rows(in[1], in[0]); },
       {three_rows(), floats({1, 2})},
       floats({1, 2, 1, 2, 1, 2}, {3, 2}),
       1},
      {"the position of each row's least, across transposed axes",
       [](In in) {
         return argmin(transpose(in[0], {0, 2, 1}), 2);
       },
       {floats({1, 4, 3, 2, 8, 5, 7, 6}, {2, 2, 2})},
       ints({0, 1, 1, 0}, {2, 2}),
       1,
       false},
      {"effects pass their carrier on", with_effects, {three_rows()}, three_rows(), 1},
      {"dropout", [](In in) { return dropout(in[0], 0.3, 7); }, {noise({5, 11})}, {}, 1},
      {"draws",
       [](In in) {
         return in[0] * random_uniform({11}, in[0].dtype()) +
                random_normal({shape(in[0])[0], 1}, in[0].dtype());
       },
       {noise({5, 11})},
       {},
       1},
  };
});

}  // namespace
}  // namespace switchyard::tests
