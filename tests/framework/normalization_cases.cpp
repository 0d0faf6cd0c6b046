#include "framework/op_cases.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

Tensor by_batch(In in) { return normalize_batch(in[0], in[1], in[2], 1e-3).y; }
Tensor by_layer(In in) { return layer_normalization(in[0], in[1], in[2], -1, 1e-3); }

std::vector<Array> random_inputs(const Shape& shape) {
  return {noise(shape), noise({shape[-1]}, 2), noise({shape[-1]}, 3)};
}

OpCase second_derivative(std::string name, Tensor (*normalize)(In)) {
  return {std::move(name),
          [normalize](In in) {
            const Tensors slopes = ops::gradients(ops::sum(ops::sin(normalize(in))), in);
            return slopes[0] * slopes[1] + slopes[2];
          },
          random_inputs({5, 3})};
}

using Ending = Tensor (*)(const Tensor&);

OpCase fused(const std::string& name, const Shape& shape, Ending ending) {
  return {"batch normalization with " + name,
          [ending](In in) { return ending(by_batch(in)); },
          random_inputs(shape),
          {},
          1,
          true,
          4};
}

const AddOpCases normalization_cases([] {
  const Array x = floats({1, 10, 3, 30}, {2, 2});
  return std::vector<OpCase>{
      {"batch normalization",
       [](In in) { return normalize_batch(in[0], in[1], {}, 0).y; },
       {x, floats({1, 2})},
       floats({-1, -2, 1, 2}, {2, 2})},
      {"batch statistics",
       [](In in) {
         const NormalizedBatch result = normalize_batch(in[0], {}, {}, 0);
         return ops::stack({result.mean, result.variance});
       },
       {x},
       floats({2, 20, 1, 100}, {2, 2}),
       1,
       false},
      {"layer normalization",
       [](In in) { return layer_normalization(in[0], {}, in[1], -1, 0); },
       {x, floats({1, 2})},
       floats({0, 3, 0, 3}, {2, 2}),
       1},
      {"batch normalization on two threads", by_batch, random_inputs({3, 200, 75}), {}, 1, true, 4},
      {"layer normalization on two threads", by_layer, random_inputs({3, 200, 75}), {}, 1, true, 4},
      {"batch normalization of few channels",
       by_batch,
       random_inputs({2, 9001, 3}),
       {},
       1,
       true,
       2},
      {"layer normalization of long rows", by_layer, random_inputs({5, 4111}), {}, 1, true, 2},
      fused("relu", {7, 130}, [](const Tensor& z) { return relu(z); }),
      fused("a cap", {3, 11, 5}, [](const Tensor& z) { return minimum(relu(z), 0.7); }),
      fused("a leak", {3, 11, 24}, [](const Tensor& z) { return leaky_relu(z, 0.2); }),
      fused("pooling", {2, 7, 8, 19},
            [](const Tensor& z) {
              return max_pool(z, {2, 3});
            }),
      fused("pooled steps", {2, 11, 3}, [](const Tensor& z) { return relu(max_pool(z, 3)); }),
      fused("all, on two threads", {3, 31, 29, 32},
            [](const Tensor& z) { return max_pool(minimum(leaky_relu(z, 0.1), 1.5), 2); }),
      second_derivative("batch normalization, twice differentiated", by_batch),
      second_derivative("layer normalization, twice differentiated", by_layer),
  };
});

}  // namespace
}  // namespace switchyard::tests
