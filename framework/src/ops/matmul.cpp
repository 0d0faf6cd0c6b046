// Batched matrix products.
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/kernel.hpp"
#include "kernels/product.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

struct Side {
  Side(const Dims& shape, bool is_transposed)
      : batch(shape.slice(0, shape.rank() - 2)),
        rows(shape[shape.rank() - (is_transposed ? 1 : 2)]),
        columns(shape[shape.rank() - (is_transposed ? 2 : 1)]) {}
  Dims batch;
  Index rows, columns;
};

void infer_matmul(Inference& in) {
  in.need_reals(0, 2);
  const Side a(in.shape_of_rank_at_least(0, 2), in.attributes<MatmulSpec>().transposes_a);
  const Side b(in.shape_of_rank_at_least(1, 2), in.attributes<MatmulSpec>().transposes_b);
  require(compatible(a.columns, b.rows), "shapes {} and {} do not multiply", in.shape(0),
          in.shape(1));
  in.outputs[0].shape = broadcast(a.batch, b.batch).followed_by({a.rows, b.columns});
}

template <class T>
void multiply_batches(Kernel& k) {
  const bool flip_a = k.attributes<MatmulSpec>().transposes_a;
  const bool flip_b = k.attributes<MatmulSpec>().transposes_b;
  const Side a(k.in(0).shape, flip_a);
  const Side b(k.in(1).shape, flip_b);
  const Dims batch = k.out(0).shape.slice(0, k.out(0).shape.rank() - 2);
  const Dims a_steps = broadcast_strides(a.batch, batch);
  const Dims b_steps = broadcast_strides(b.batch, batch);
  const auto run = [&](Index item, Threads& threads) {
    Index a_item = 0;
    Index b_item = 0;
    for (Index rest = item, axis = batch.rank() - 1; axis >= 0;
         rest /= batch[static_cast<int>(axis--)]) {
      const int i = static_cast<int>(axis);
      a_item += rest % batch[i] * a_steps[i];
      b_item += rest % batch[i] * b_steps[i];
    }
    multiply<T>({.m = a.rows,
                 .n = b.columns,
                 .k = a.columns,
                 .a = {k.in(0).as<T>() + a_item * a.rows * a.columns, k.in(0).shape.back(), flip_a},
                 .b = {k.in(1).as<T>() + b_item * b.rows * b.columns, k.in(1).shape.back(), flip_b},
                 .c = k.out(0).as<T>() + item * a.rows * b.columns,
                 .c_stride = b.columns},
                k.tuned(), threads);
  };
  const Index items = batch.size();
  if (items < k.threads().count()) {
    for (Index item = 0; item < items; ++item) run(item, k.threads());
    return;
  }
  const Index parts = k.threads().count_for(items * 2 * a.rows * a.columns * b.columns);
  k.threads().for_each(parts, [&](Index part, int lane) {
    for (Index item = items * part / parts; item < items * (part + 1) / parts; ++item)
      run(item, k.threads().lane(lane));
  });
}

Tensor product(const Tensor& a, bool flip_a, const Tensor& b, bool flip_b);

Tensors matmul_gradient(const Backward& back) {
  const Tensor& a = back.inputs[0];
  const Tensor& b = back.inputs[1];
  const auto [flip_a, flip_b] = back.attributes<MatmulSpec>();
  return {
      sum_like(flip_a ? product(b, flip_b, back.dy(), true) : product(back.dy(), false, b, !flip_b),
               a),
      sum_like(flip_b ? product(back.dy(), true, a, flip_a) : product(a, !flip_a, back.dy(), false),
               b)};
}

// The first axis is that of a batch of products, or else the rows of the left matrix.
bool multiplies_rows_apart(const Node& node) {
  if (node.types[0].shape.rank() > 2) return row_wise_if_broadcast(node);
  return !node.attributes.as<MatmulSpec>().transposes_a && !has_rows(node.inputs[1]);
}

constinit const OpDef matmul_op{
    .name = "matmul",
    .min_inputs = 2,
    .saved = &saved_as<MatmulSpec>,
    .infer = infer_matmul,
    .kernel =
        [](Kernel& k) { visit_real(k.out(0).dtype, [&]<class T>(T) { multiply_batches<T>(k); }); },
    .gradient = matmul_gradient,
    .row_wise = multiplies_rows_apart};

Tensor product(const Tensor& a, bool flip_a, const Tensor& b, bool flip_b) {
  return apply(matmul_op, {a, b}, MatmulSpec{flip_a, flip_b});
}

}  // namespace

bool is_plain_matmul(const Node& node) {
  if (!node.is(matmul_op)) return false;
  const auto& spec = node.attributes.as<MatmulSpec>();
  return !spec.transposes_a && !spec.transposes_b;
}

OpList matmul_ops() { return {&matmul_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::matmul(const Tensor& a, const Tensor& b) {
  const DType dtype = promote(promote(a.dtype(), b.dtype()), int32);
  if (!is_real(dtype)) return cast(matmul(cast(a, float64), cast(b, float64)), dtype);
  // Tensor::rank makes a trace depend on the rank, which only the case of a vector does.
  if (dims_of(b).rank() == 1 && b.rank() == 1) return squeeze(matmul(a, expand_dims(b, 1)), -1);
  if (dims_of(a).rank() == 1 && a.rank() == 1) return squeeze(matmul(expand_dims(a, 0), b), -2);
  return product(cast_to(a, dtype), false, cast_to(b, dtype), false);
}

}  // namespace switchyard
