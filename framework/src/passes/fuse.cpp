#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/dense.hpp"
#include "ops/epilogue.hpp"
#include "ops/images.hpp"
#include "ops/internal.hpp"
#include "passes/fuse_normalization.hpp"
#include "passes/optimizing.hpp"

namespace switchyard::detail {
namespace {

class Fuser {
 public:
  explicit Fuser(const Ordering& ordering) : ordering_(ordering), uses_(ordering.count_uses()) {}

  Tensors operator()(const Node& node, const Tensors& inputs) const {
    const Tensor fused = fuse(node, inputs);
    return fused.defined() ? Tensors{fused} : Tensors();
  }

 private:
  bool is_only_use(const Tensor& input) const { return uses_[ordering_.number_of(input)] == 1; }

  Tensor fuse(const Node& node, const Tensors& inputs) const {
    if (Tensor dense = as_dense(node, inputs); dense.defined()) return dense;
    for (const auto as_padded : {as_padded_convolution, as_padded_pooling}) {
      if (Tensor padded = as_padded(node, inputs); padded.defined()) return padded;
    }
    if (Tensor fused = as_fused_normalization(node, inputs, ordering_, uses_); fused.defined())
      return fused;
    if (inputs.size() == 1 && is_only_use(node.inputs[0])) {
      if (Tensor pooled = as_pooled_convolution(node, inputs[0]); pooled.defined()) return pooled;
    }
    for (std::size_t side = 0; side < std::min<std::size_t>(inputs.size(), 2); ++side) {
      const Node& product = node_of(inputs[side]);
      const Epilogue* epilogue = product.op->epilogue;
      if (epilogue == nullptr || !is_only_use(node.inputs[side]) ||
          epilogue->activation(product.attributes) != FusedActivation::none) {
        continue;
      }
      const OriginScope scope(product.origin);
      if (const auto activation = fused_activation_of(*node.op))
        return apply(*product.op, product.copy_of_inputs(),
                     epilogue->with_activation(product.attributes, *activation));
      if (inputs.size() == 2 && is_channel_vector(inputs[1 - side], product)) {
        const Tensor& vector = inputs[1 - side];
        if (node.op->math == Math::subtract && side == 0 && is_known(vector))
          return with_bias(product, folded(-vector));
        if (node.op->math == Math::add) return with_bias(product, vector);
        if (node.op->math == Math::multiply) return with_scale(product, vector);
      }
    }
    return {};
  }

  static bool is_channel_vector(const Tensor& vector, const Node& product) {
    const Dims& output = product.types[0].shape;
    return output.ranked() && output.back() >= 0 && dims_of(vector) == Dims{output.back()};
  }

  static bool is_known(const Tensor& x) { return node_of(x).known != nullptr; }

  // With frozen weights, these two fold BatchNormalization away.
  static Tensor with_bias(const Node& product, const Tensor& bias) {
    Tensors inputs = product.copy_of_inputs();
    if (inputs.size() == 2) {
      inputs.push_back(bias);
    } else if (is_known(inputs[2]) && is_known(bias)) {
      inputs[2] = folded(inputs[2] + bias);
    } else {
      return {};
    }
    return apply(*product.op, std::move(inputs), product.attributes);
  }

  static Tensor with_scale(const Node& product, const Tensor& scale) {
    Tensors inputs = product.copy_of_inputs();
    if (!is_known(scale) || !std::all_of(inputs.begin() + 1, inputs.end(), is_known) ||
        (product.is(dense_op) && !is_plain_dense(product))) {
      return {};
    }
    for (std::size_t i = 1; i < inputs.size(); ++i) inputs[i] = folded(inputs[i] * scale);
    return apply(*product.op, std::move(inputs), product.attributes);
  }

  static Tensor folded(const Tensor& x) {
    return fold_constants(Ordering(Function{{}, {x}})).results[0];
  }

  const Ordering& ordering_;
  std::vector<int> uses_;
};

}  // namespace

Function fuse_epilogues(const Ordering& ordering) {
  return edited(ordering, Fuser(ordering), fuse_epilogues);
}

Function decompose_fused_ops(const Ordering& ordering) {
  return edited_throughout(ordering, [](const Node& node, const Tensors& inputs) {
    return node.op->decompose != nullptr ? node.op->decompose(inputs, node.attributes) : Tensors();
  });
}

}  // namespace switchyard::detail
