#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "graph/switch.hpp"
#include "kernels/vector_math.hpp"
#include "ops/images.hpp"
#include "ops/internal.hpp"
#include "passes/passes.hpp"

namespace switchyard::detail {
namespace {

class Fuser {
 public:
  explicit Fuser(const Function& function) { count_uses(function); }

  Tensors operator()(const Node& node, Tensors inputs) {
    if (Tensor fused = fuse(node, inputs); fused.defined()) return {std::move(fused)};
    return clone_node(node, std::move(inputs), std::ref(*this));
  }

 private:
  // A capture counts for the switch and again for its reader, so nothing fuses across a branch.
  void count_uses(const Function& function) {
    for (const Tensor& result : function.results) ++uses_[result];
    for (const Node* node : sorted_nodes(function)) {
      for (const Tensor& input : node->inputs) ++uses_[input];
      for (const Function& body : node->bodies) count_uses(body);
    }
  }

  Tensor fuse(const Node& node, const Tensors& inputs) {
    if (Tensor dense = as_dense(node, inputs); dense.defined()) return dense;
    if (inputs.size() == 1 && uses_[node.inputs[0]] == 1) {
      if (Tensor pooled = as_pooled_convolution(node, inputs[0]); pooled.defined()) return pooled;
    }
    for (std::size_t side = 0; side < std::min<std::size_t>(inputs.size(), 2); ++side) {
      const Node& product = node_of(inputs[side]);
      if (!product.op->has(takes_epilogue) || uses_[node.inputs[side]] != 1 ||
          product.attributes.ints[0] != static_cast<Index>(FusedActivation::none)) {
        continue;
      }
      const OriginScope scope(product.origin);
      if (const auto activation = fused_activation_of(*node.op)) {
        Attributes attributes = product.attributes;
        attributes.ints[0] = static_cast<Index>(*activation);
        return apply(*product.op, product.inputs, std::move(attributes));
      }
      if (inputs.size() == 2 && is_channel_vector(inputs[1 - side], product)) {
        const Tensor& vector = inputs[1 - side];
        if (is_subtract(*node.op) && side == 0 && is_known(vector))
          return with_bias(product, folded(-vector));
        if (is_add(*node.op)) return with_bias(product, vector);
        if (is_multiply(*node.op)) return with_scale(product, vector);
      }
    }
    return {};
  }

  static bool is_channel_vector(const Tensor& vector, const Node& product) {
    const Dims& output = product.types[0].shape;
    return output.ranked() && output.back() >= 0 && dims_of(vector) == Dims{output.back()};
  }

  static bool is_known(const Tensor& x) { return node_of(x).known.has_value(); }

  // With frozen weights, these two fold BatchNormalization away.
  static Tensor with_bias(const Node& product, const Tensor& bias) {
    Tensors inputs = product.inputs;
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
    Tensors inputs = product.inputs;
    if (!is_known(scale) || !std::all_of(inputs.begin() + 1, inputs.end(), is_known) ||
        dims_of(inputs[1]).back() != dims_of(scale)[0]) {
      return {};
    }
    for (std::size_t i = 1; i < inputs.size(); ++i) inputs[i] = folded(inputs[i] * scale);
    return apply(*product.op, std::move(inputs), product.attributes);
  }

  static Tensor folded(const Tensor& x) { return fold_constants({{}, {x}}).results[0]; }

  TensorMap<int> uses_;
};

}  // namespace

Function fuse_epilogues(const Function& function) {
  Fuser fuser(function);
  return {function.parameters, replay(function, function.parameters, std::ref(fuser))};
}

}  // namespace switchyard::detail
