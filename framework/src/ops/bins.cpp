#include "ops/bins.hpp"

#include <limits>

#include "graph/rows.hpp"
#include "kernels/kernel.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

void infer_bin_of(Inference& in) {
  in.outputs[0] = {int32, in.inputs[0]->shape};
  in.need_same_dtype(0, 2);
  require(in.shape(1).rank() == 1 && in.shape(1)[0] <= std::numeric_limits<int>::max(),
          "the boundaries cannot have shape {}", in.shape(1));
}

void bin_of_kernel(Kernel& k) {
  visit_dtype(k.in(0).dtype, [&]<class T>(T) {
    const T* first = k.in(1).as<T>();
    for (Index i = 0; i < k.in(0).size; ++i) {
      const T* above = std::upper_bound(first, first + k.in(1).size, k.in(0).as<T>()[i]);
      k.out(0).as<int>()[i] = static_cast<int>(above - first);
    }
  });
}

struct BinCount {
  Index bins = 0;

  void fields(AttributeFields& f) { f(bins); }
};

void infer_bin_counts(Inference& in) {
  in.outputs[0].dtype = float32;
  require(in.dtype(0) == int64, "ids must be int64, got {}", in.dtype(0));
  Dims shape = in.shape_of_rank_at_least(0, 1);
  shape.back() = in.attributes<BinCount>().bins;
  require(shape.back() >= 0, "there cannot be {} bins", shape.back());
  in.outputs[0].shape = shape;
}

void bin_counts_kernel(Kernel& k) {
  const Index length = k.in(0).shape.back(), bins = k.out(0).shape.back();
  auto* counts = k.out(0).as<float>();
  std::fill_n(counts, k.out(0).size, 0.0F);
  for (Index i = 0; i < k.in(0).size; ++i) {
    const Index id = k.in(0).as<Index>()[i];
    if (id >= 0 && id < bins) ++counts[i / length * bins + id];
  }
}

constinit const OpDef bin_of_op{.name = "bin_of",
                                .min_inputs = 2,
                                .flags = is_internal | is_exported,
                                .infer = infer_bin_of,
                                .kernel = bin_of_kernel,
                                .gradient = no_gradient,
                                .row_wise = row_wise_in_first_input};
constinit const OpDef bin_counts_op{
    .name = "bin_counts",
    .flags = is_internal | is_exported,
    .saved = &saved_as<BinCount>,
    .infer = infer_bin_counts,
    .kernel = bin_counts_kernel,
    .gradient = no_gradient,
    .row_wise = [](const Node& node) { return dims_of(node.inputs[0]).rank() > 1; }};

}  // namespace

Tensor bin_of(const Tensor& x, const Tensor& boundaries) {
  return apply(bin_of_op, {x, boundaries});
}

Tensor bin_counts(const Tensor& ids, Index bins) {
  return apply(bin_counts_op, {ids}, BinCount{bins});
}

OpList bin_ops() { return {&bin_of_op, &bin_counts_op}; }

}  // namespace switchyard::detail
