// A loop multiplies by the same weights in every turn, often with few rows.
#include "graph/bodies.hpp"
#include "graph/leaves.hpp"
#include "ops/dense.hpp"
#include "ops/packed_dense.hpp"
#include "ops/presence.hpp"
#include "passes/optimizing.hpp"

namespace switchyard::detail {
namespace {

class LoopProducts {
 public:
  explicit LoopProducts(const Node& loop)
      : loop_(loop), inputs_(loop.copy_of_inputs()), body_(loop.bodies[0]) {}

  Tensors run() {
    leave_gradients_in_factors();
    const Function before = body_;
    body_.results = edited(Ordering(before), std::bind_front(&LoopProducts::edit, this)).results;
    const std::shared_ptr<Node> copy = copy_node(loop_, std::move(inputs_));
    copy->bodies[0] = std::move(body_);
    return copy->outputs();
  }

 private:
  void leave_gradients_in_factors() {
    const Function before = body_;
    const Ordering ordering(before);
    const std::vector<int> uses = ordering.count_uses();
    const auto has_one_use = [&](const Tensor& x) { return uses[ordering.number_of(x)] == 1; };
    const auto is_product = [&](const Tensor& x) {
      return x.dtype() == float32 && can_stay_in_factors(x) && has_one_use(x);
    };
    const std::vector<Link> targets = std::exchange(body_.targets, {});
    body_.results.clear();
    const auto give = [&](const Tensor& result, const Link& target) {
      body_.results.push_back(result);
      body_.targets.push_back(target);
    };
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const Tensor& result = before.results[i];
      const bool is_sum = targets[i].is_plain() && has_one_use(result);
      for (const Tensor& term : is_sum ? terms_of(result) : Tensors{result}) {
        if (!is_sum || !is_product(term)) {
          give(term, targets[i]);
          continue;
        }
        factored_.insert(node_of(term).shared_from_this());
        for (const Tensor& factor : factors_of(node_of(term)))
          give(factor, {.place = targets[i].place, .turns = Link::Turns::factor});
      }
    }
  }

  // What the weights are outside the loop, if they are the same in every turn.
  Tensor outside(const Tensor& weights) const {
    if (weights.dtype() != float32 || !dims_of(weights).known()) return {};
    if (is_global(node_of(weights))) return weights;
    for (std::size_t i = 0; i < body_.parameters.size(); ++i) {
      if (body_.parameters[i].is(weights) && body_.sources[i].is_plain())
        return inputs_[body_.sources[i].place];
    }
    return {};
  }

  PackedWeights packed(const Tensor& weights, bool transposed) {
    const auto [place, is_new] = packed_[transposed ? 1 : 0].try_emplace(weights);
    if (!is_new) return place->second;
    PackedWeights& made = place->second = pack_weights(weights, transposed);
    body_.sources.push_back({static_cast<int>(inputs_.size())});
    inputs_.push_back(made.values);
    made.values = body_.parameters.emplace_back(make_placeholder(type_of(made.values)));
    return made;
  }

  Tensors edit(const Node& node, const Tensors& inputs) {
    if (node.is(dense_gradient_op)) return edit_gradient(node, inputs);
    // A plan packs its constants once and for all.
    if (!node.is(dense_op) || node_of(inputs[1]).is(constant_op)) return {};
    const Tensor weights = outside(inputs[1]);
    if (!weights.defined()) return {};
    const auto& spec = node.attributes.as<DenseSpec>();
    return {packed_dense(inputs[0], packed(weights, spec.transposes_weights),
                         inputs.size() == 3 ? inputs[2] : Tensor(), spec.activation)};
  }

  Tensors edit_gradient(const Node& node, const Tensors& inputs) {
    DenseGradientSpec spec = node.attributes.as<DenseGradientSpec>();
    const Tensor weights = spec.wants_x ? outside(inputs[2]) : Tensor();
    spec.wants_x &= !weights.defined();
    spec.wants_weights &= !factored_.contains(node.shared_from_this());
    Tensors outputs = apply_multi(dense_gradient_op, inputs, spec);
    if (weights.defined()) {
      outputs[0] = packed_dense(inputs[0], packed(weights, !spec.transposes_weights), {},
                                FusedActivation::none);
    }
    return outputs;
  }

  const Node& loop_;
  Tensors inputs_;
  Body body_;
  std::unordered_set<std::shared_ptr<const Node>> factored_;
  std::array<TensorMap<PackedWeights>, 2> packed_;  // As they are, and transposed.
};

}  // namespace

Function share_loop_products(const Ordering& ordering) {
  const auto edit = [](const Node& node, const Tensors& inputs) {
    if (node.bodies.empty() || !node.op->bodies->repeats) return Tensors();
    return LoopProducts(node_of(with_bodies(node, inputs, share_loop_products)[0])).run();
  };
  return edited(ordering, edit, share_loop_products);
}

}  // namespace switchyard::detail
