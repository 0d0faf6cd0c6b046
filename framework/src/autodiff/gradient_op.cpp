// ops::gradients. It stays one node while a graph may still be copied or saved.

#include <switchyard/ops.hpp>

#include "autodiff/autodiff.hpp"
#include "autodiff/presence.hpp"
#include "graph/leaves.hpp"
#include "graph/switch.hpp"

namespace switchyard {
namespace detail {
namespace {

const OpDef stop_gradient_op{.name = "stop_gradient",
                             .flags = is_view,
                             .infer = same_shape,
                             .gradient = no_gradient,
                             .row_wise = always_row_wise};

class Expansion {
 public:
  // `first_id` separates the function's own nodes from those that it captures.
  explicit Expansion(std::uint64_t first_id) : first_id_(first_id) {}

  Tensors operator()(const Node& node, Tensors inputs) const {
    if (node.is(gradient_op)) return gradients(inputs[0], {inputs.begin() + 1, inputs.end()});
    if (!node.is(switch_op)) return clone_node(node, std::move(inputs));
    return clone_switch(node, inputs, Expansion(next_node_id()));
  }

 private:
  Tensors gradients(const Tensor& y, const Tensors& xs) const {
    Tensors results = differentiate(y, xs, AddedLosses::ignored);
    for (std::size_t i = 0; i < xs.size(); ++i) {
      results[i] = results[i].defined() ? or_zeros(results[i], xs[i]) : ops::zeros_like(xs[i]);
    }
    // Inside a branch, the gradient of an outer switch would need values that were not gathered.
    sorted_nodes(results, [&](const Tensor& tensor) {
      const Node& node = node_of(tensor);
      if (node.id < first_id_) return true;
      require(!node.is(switch_gradient_op) || node_of(node.inputs[0]).id >= first_id_,
              "ops::gradients inside a branch cannot reach through a conditional outside it");
      return false;
    });
    return results;
  }

  std::uint64_t first_id_;
};

}  // namespace

const OpDef gradient_op{.name = "gradient",
                        .min_inputs = 2,
                        .max_inputs = any_count,
                        .outputs = one_for_each_further_input,
                        .flags = is_unfoldable | is_pinned,
                        .infer = [](Inference& in) {
                          in.need_reals(0, 1);
                          for (int i = 1; i < in.count(); ++i) {
                            in.need_reals(i, i + 1);
                            in.outputs[i - 1] = {in.dtype(i), in.inputs[i]->shape};
                          }
                        }};

Function expand_gradients(const Function& function) {
  return {function.parameters, replay(function, function.parameters, Expansion(0))};
}

OpList autodiff_ops() {
  OpList list = presence_ops();
  list.insert(list.end(), {&gradient_op, &stop_gradient_op});
  return list;
}

}  // namespace detail

Tensors ops::gradients(const Tensor& y, const Tensors& xs) {
  if (xs.empty()) return {};
  Tensors inputs = xs;
  inputs.insert(inputs.begin(), y);
  return detail::apply_multi(detail::gradient_op, std::move(inputs));
}

Tensor ops::stop_gradient(const Tensor& x) { return detail::apply(detail::stop_gradient_op, {x}); }

}  // namespace switchyard
