#include "ops/reversal.hpp"

#include "graph/edit.hpp"
#include "ops/presence.hpp"

namespace switchyard::detail {
namespace {

class Reversal {
 public:
  explicit Reversal(const BodyBackward& given)
      : given_(given),
        taped_(copy_node(given.node, given.node.copy_of_inputs())),
        tape_(static_cast<int>(given.node.types.size())),
        input_for_output_(given.gradients.size()),
        output_for_input_(given.node.inputs.size(), TensorNumbers::none) {
    taped_->types.push_back({uint8, {}, unknown_size, Form::tape});
    inputs_.push_back(taped_->output(tape_));
    for (std::size_t i = 0; i < given.gradients.size(); ++i) {
      if (!given.gradients[i].defined()) continue;
      input_for_output_[i] = static_cast<int>(inputs_.size());
      inputs_.push_back(given.gradients[i]);
    }
  }

  TapedGradient run(const OpDef& op, Attributes attributes) {
    std::vector<Body> bodies;
    for (Body& body : taped_->bodies) bodies.push_back(reverse(body));
    const std::shared_ptr<Node> backward = new_node(op, std::move(inputs_));
    backward->attributes = std::move(attributes);
    backward->bodies = std::move(bodies);
    TapedGradient result{differentiated_.empty() ? nullptr : taped_, {}};
    for (const Tensor& tensor : differentiated_) {
      backward->types.push_back(type_of(tensor));
      result.terms.emplace_back(tensor, backward->output(static_cast<int>(result.terms.size())));
    }
    return result;
  }

 private:
  // Also makes `forward` save what the result reads.
  Body reverse(Body& forward) {
    if (!forward.fault.empty()) return {};
    std::vector<bool> has_gradient;
    for (std::size_t i = 0; i < forward.results.size(); ++i) {
      const Link& target = forward.targets[i];
      has_gradient.push_back(given_.gradients[target.place].defined() && !target.shape_only &&
                             is_differentiable(type_of(forward.results[i])));
    }
    BodyGradient gradient = given_.of_body(forward, std::move(has_gradient));
    Body body;
    for (const std::size_t result : gradient.seeded) {
      Link& source = body.sources.emplace_back(forward.targets[result]);
      source.place = input_for(source.place);
    }
    static_cast<Function&>(body) = std::move(gradient.backward);
    forward.results = std::move(gradient.forward.results);
    for (int entry = 0; entry < std::ssize(gradient.saves_shape_only); ++entry) {
      forward.targets.push_back({tape_, false, entry, gradient.saves_shape_only[entry]});
      body.sources.push_back({0, false, entry});
    }
    for (const std::size_t parameter : gradient.parameters) {
      Link& target = body.targets.emplace_back(forward.sources[parameter]);
      target.place = output_for(target);
    }
    for (const Tensor& global : gradient.globals) {
      if (output_for_global_.find(&node_of(global)) == TensorNumbers::none)
        output_for_global_.add(&node_of(global), 0, add_output(global));
      body.targets.push_back({output_for_global_.find(&node_of(global))});
    }
    return body;
  }

  int input_for(int output) {
    if (given_.gradients[output].defined()) return input_for_output_[output];
    inputs_.push_back(never_present(given_.node.types[output]));
    return static_cast<int>(inputs_.size()) - 1;
  }

  // One input of a loop may start several variables, and be captured too.
  int output_for(const Link& source) {
    const Tensor& input = given_.node.inputs[source.place];
    if (source.turns != Link::Turns::alike) return add_output(input);
    int& output = output_for_input_[source.place];
    if (output == TensorNumbers::none) output = add_output(input);
    return output;
  }

  int add_output(const Tensor& gradient_of) {
    differentiated_.push_back(gradient_of);
    return static_cast<int>(differentiated_.size()) - 1;
  }

  const BodyBackward& given_;
  std::shared_ptr<Node> taped_;
  int tape_;
  std::vector<int> input_for_output_, output_for_input_;
  TensorNumbers output_for_global_;
  Tensors inputs_;          // Of the backward node.
  Tensors differentiated_;  // For each of its outputs, what that is the gradient of.
};

}  // namespace

TapedGradient reverse_links(const BodyBackward& backward, const OpDef& op, Attributes attributes) {
  return Reversal(backward).run(op, std::move(attributes));
}

}  // namespace switchyard::detail
