// activation(x w + bias) as one op, which the passes make out of matmul, add and an activation.
#include "ops/dense.hpp"

#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/factored.hpp"
#include "kernels/kernel.hpp"
#include "kernels/magnitude.hpp"
#include "kernels/product.hpp"
#include "kernels/tall_product.hpp"
#include "ops/epilogue.hpp"
#include "ops/images.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

Index rows_of(const Value& x) { return x.shape.product(0, x.shape.rank() - 1); }

struct Sizes {
  Index features, units;
};

template <class Spec>
Sizes sizes_of(const Dims& weights, const Spec& spec) {
  return spec.transposes_weights ? Sizes{weights[1], weights[0]} : Sizes{weights[0], weights[1]};
}

void infer_dense(Inference& in) {
  const auto [features, units] = sizes_of(in.shape(1), in.attributes<DenseSpec>());
  Dims shape = in.shape_of_rank_at_least(0, 1);
  require(compatible(shape.back(), features), "shapes {} and {} do not multiply", shape,
          in.shape(1));
  shape.back() = units;
  in.outputs[0].shape = shape;
}

template <class T>
void dense_forward(Kernel& k) {
  const Value& w = k.in(1);
  const auto& spec = k.attributes<DenseSpec>();
  const auto [features, units] = sizes_of(w.shape, spec);
  multiply<T>({.m = rows_of(k.in(0)),
               .n = units,
               .k = features,
               .a = {k.in(0).as<T>(), features},
               .b = {w.as<T>(), w.shape[1], spec.transposes_weights},
               .c = k.out(0).as<T>(),
               .c_stride = units,
               .bias = k.count() == 3 ? k.in(2).as<T>() : nullptr,
               .activation = spec.activation,
               .packed_b = static_cast<const T*>(k.prepared()),
               .may_skip_zeros = true,
               .b_is_far = k.context().weights_outgrow_caches,
               .finish = finish_after(spec.activation, k)},
              k.tuned(), k.threads());
}

std::shared_ptr<const void> pack_constant(const Node& node) {
  const Node& weights = node_of(node.inputs[1]);
  if (!weights.is(constant_op) || weights.known->dtype() != float32) return nullptr;
  // Packed weights are skipped where the input is zero, which must not hide a NaN.
  if (!std::isfinite(largest_magnitude(weights.known->data(), float32, weights.known->size())))
    return nullptr;
  const Dims& shape = weights.types[0].shape;
  const auto& spec = node.attributes.as<DenseSpec>();
  const auto [features, units] = sizes_of(shape, spec);
  return pack_matrix({weights.known->values<float>().data(), shape[1], spec.transposes_weights},
                     features, units);
}

bool read_weights_alike(const Node& a, const Node& b) {
  return a.attributes.as<DenseSpec>().transposes_weights ==
         b.attributes.as<DenseSpec>().transposes_weights;
}

void infer_dense_gradient(Inference& in) {
  const Dims& x = in.shape(1);
  const Dims& w = in.shape(2);
  const auto& spec = in.attributes<DenseGradientSpec>();
  const Index units = sizes_of(w, spec).units;
  require(compatible(in.shape(0), x.slice(0, x.rank() - 1).followed_by({units})),
          "shape {} is not that of the product", in.shape(0));
  in.set_if_wanted(0, spec.wants_x, x);
  in.set_if_wanted(1, spec.wants_weights, w);
  in.set_if_wanted(2, spec.wants_bias, {units});
  const Index rows = x.known() ? x.product(0, x.rank() - 1) : 0;
  if (spec.allows_factors && is_worth_factoring(rows, w[0], w[1]))
    in.outputs[1] = {float32, {rows, w[0] + w[1]}, unknown_size, Form::factors};
}

template <class T>
void dense_backward(Kernel& k) {
  const T* dz = k.in(0).as<T>();
  const Index rows = rows_of(k.in(1));
  const auto& spec = k.attributes<DenseGradientSpec>();
  const Dims& shape = k.in(2).shape;
  const auto [features, units] = sizes_of(shape, spec);
  if constexpr (std::same_as<T, float>) {
    if (k.tuned() && !spec.transposes_weights && is_tall(rows, features, units)) {
      return find_gradients({rows, features, units, k.in(1).as<T>(), k.in(2).as<T>(), dz,
                             k.out(0).as<T>(), k.out(1).as<T>(), k.out(2).as<T>()},
                            k.take_finish(), k);
    }
  }
  if (k.wants(0)) {
    multiply<T>({.m = rows,
                 .n = features,
                 .k = units,
                 .a = {dz, units},
                 .b = {k.in(2).as<T>(), shape[1], !spec.transposes_weights},
                 .c = k.out(0).as<T>(),
                 .c_stride = features,
                 .finish = finish_after(FusedActivation::none, k)},
                k.tuned(), k.threads());
  }
  // The weights' gradient is the transposed left factor times the right one.
  const T* left = k.in(1).as<T>();
  const T* right = dz;
  if (spec.transposes_weights) std::swap(left, right);
  if (k.out(1).form == Form::factors) {
    std::copy_n(right, rows * shape[1], std::copy_n(left, rows * shape[0], k.out(1).as<T>()));
  } else if (k.wants(1)) {
    multiply<T>({.m = shape[0],
                 .n = shape[1],
                 .k = rows,
                 .a = {left, shape[0], true},
                 .b = {right, shape[1]},
                 .c = k.out(1).as<T>(),
                 .c_stride = shape[1]},
                k.tuned(), k.threads());
  }
  if (!k.wants(2)) return;
  T* sums = k.out(2).as<T>();
  if constexpr (std::same_as<T, float>) {
    const auto sum = [&](Index begin, Index end) {
      sum_columns(dz + begin, rows, end - begin, units, sums + begin);
    };
    if (k.tuned()) return k.threads().for_ranges(units, 8 * rows, sum, cache_line);
  }
  std::fill_n(sums, units, 0);
  for (Index i = 0; i < rows * units; ++i) sums[i % units] += dz[i];
}

Tensors dense_gradient(const Backward& b) {
  const Tensor dz = activation_gradient(b.attributes<DenseSpec>().activation, b.dy(), b.y());
  Tensors gradients =
      apply_multi(dense_gradient_op, {dz, b.x(), b.inputs[1]},
                  DenseGradientSpec{b.needed[0], b.needed[1], b.inputs.size() == 3 && b.needed[2],
                                    b.attributes<DenseSpec>().transposes_weights});
  gradients.resize(b.inputs.size());
  return gradients;
}

Tensors decompose_dense(const Tensors& inputs, const Attributes& attributes) {
  const auto& spec = attributes.as<DenseSpec>();
  const Tensor weights = spec.transposes_weights ? ops::transpose(inputs[1]) : inputs[1];
  return {finish_product(ops::matmul(inputs[0], weights), inputs, spec.activation)};
}

}  // namespace

constinit const OpDef dense_op{
    .name = "dense",
    .min_inputs = 2,
    .max_inputs = 3,
    .flags = is_internal | takes_finish,
    .infer = infer_dense,
    .kernel =
        [](Kernel& k) { visit_real(k.in(0).dtype, [&]<class T>(T) { dense_forward<T>(k); }); },
    .gradient = dense_gradient,
    .row_wise = row_wise_in_first_input,
    .decompose = decompose_dense,
    .prepare = pack_constant,
    .epilogue = &epilogue_in<DenseSpec>,
    .prepared_inputs = 1U << 1,
    .prepares_alike = read_weights_alike};

constinit const OpDef dense_gradient_op{
    .name = "dense_gradient",
    .min_inputs = 3,
    .outputs = 3,
    .flags = is_internal | takes_finish,
    .infer = infer_dense_gradient,
    .kernel =
        [](Kernel& k) { visit_real(k.in(0).dtype, [&]<class T>(T) { dense_backward<T>(k); }); },
    .row_wise = never_row_wise};

Tensor as_dense(const Node& node, const Tensors& inputs) {
  if (is_pointwise_convolution(node)) {
    Tensors operands = inputs;
    const Dims& kernel = dims_of(inputs[1]);
    const Shape matrix{kernel[kernel.rank() - 2], kernel.back()};
    const auto& known = node_of(inputs[1]).known;
    operands[1] = known ? make_constant(known->reshape(matrix))
                        : ops::reshape(inputs[1], {matrix[0], matrix[1]});
    return apply(dense_op, std::move(operands), DenseSpec{});
  }
  if (!is_plain_matmul(node) || !dims_of(inputs[0]).ranked() || dims_of(inputs[1]).rank() != 2)
    return {};
  if (const Tensor table = untransposed_matrix(inputs[1]); table.defined())
    return apply(dense_op, {inputs[0], table}, DenseSpec{.transposes_weights = true});
  return apply(dense_op, inputs, DenseSpec{});
}

bool is_plain_dense(const Node& node) {
  return node.is(dense_op) && !node.attributes.as<DenseSpec>().transposes_weights;
}

bool is_worth_factoring(const Type& weight) {
  const Dims& shape = weight.shape;
  return weight.dtype == float32 && shape.rank() == 2 && is_worth_factoring(1, shape[0], shape[1]);
}

bool can_stay_in_factors(const Tensor& gradient) {
  return node_of(gradient).is(dense_gradient_op) && output_of(gradient) == 1;
}

Tensors factors_of(const Node& node) {
  const std::span given = node.inputs;
  return node.attributes.as<DenseGradientSpec>().transposes_weights ? Tensors{given[0], given[1]}
                                                                    : Tensors{given[1], given[0]};
}

Attributes allowing_factors(const Node& node) {
  DenseGradientSpec spec = node.attributes.as<DenseGradientSpec>();
  spec.allows_factors = true;
  return spec;
}

OpList dense_ops() { return {&dense_op, &dense_gradient_op}; }

}  // namespace switchyard::detail
