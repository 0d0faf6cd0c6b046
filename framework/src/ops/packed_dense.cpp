#include "ops/packed_dense.hpp"

#include "graph/rows.hpp"
#include "kernels/product.hpp"
#include "ops/epilogue.hpp"

namespace switchyard::detail {
namespace {

struct PackingSpec {
  Index features, units;
  bool transposed;
};

constinit const OpDef pack_weights_op{
    .name = "pack_weights",
    .flags = is_internal | is_unfoldable,
    .infer =
        [](Inference& in) {
          const auto& spec = in.attributes<PackingSpec>();
          in.outputs[0].shape = {spec.features * round_up(spec.units, widest_vector)};
        },
    .kernel =
        [](Kernel& k) {
          const auto& spec = k.attributes<PackingSpec>();
          pack_matrix({k.in(0).as<float>(), k.in(0).shape[1], spec.transposed}, spec.features,
                      spec.units, k.out(0).as<float>());
        },
    .row_wise = never_row_wise};

struct PackedDenseSpec {
  Index features, units;
  FusedActivation activation;
};

void infer_packed_dense(Inference& in) {
  const auto& spec = in.attributes<PackedDenseSpec>();
  Dims& shape = in.outputs[0].shape = in.shape_of_rank_at_least(0, 1);
  require(compatible(shape.back(), spec.features), "shapes {} and {} do not multiply", shape,
          Dims{spec.features, spec.units});
  shape.back() = spec.units;
}

void packed_dense_kernel(Kernel& k) {
  const auto [features, units, activation] = k.attributes<PackedDenseSpec>();
  tuned_product({.m = k.out(0).size / units,
                 .n = units,
                 .k = features,
                 .a = {k.in(0).as<float>(), features},
                 .c = k.out(0).as<float>(),
                 .c_stride = units,
                 .bias = k.count() == 3 ? k.in(2).as<float>() : nullptr,
                 .activation = activation,
                 .packed_b = k.in(1).as<float>(),
                 .finish = finish_after(activation, k)},
                k.threads());
}

constinit const OpDef packed_dense_op{.name = "dense",
                                      .min_inputs = 2,
                                      .max_inputs = 3,
                                      .flags = is_internal | is_unfoldable | takes_finish,
                                      .infer = infer_packed_dense,
                                      .kernel = packed_dense_kernel,
                                      .row_wise = row_wise_in_first_input};

}  // namespace

PackedWeights pack_weights(const Tensor& matrix, bool transposed) {
  const Dims& shape = dims_of(matrix);
  const PackingSpec spec{shape[transposed ? 1 : 0], shape[transposed ? 0 : 1], transposed};
  return {apply(pack_weights_op, {matrix}, spec), spec.features, spec.units};
}

Tensor packed_dense(const Tensor& x, const PackedWeights& weights, const Tensor& bias,
                    FusedActivation activation) {
  Tensors inputs{x, weights.values};
  if (bias.defined()) inputs.push_back(bias);
  return apply(packed_dense_op, std::move(inputs),
               PackedDenseSpec{weights.features, weights.units, activation});
}

}  // namespace switchyard::detail
