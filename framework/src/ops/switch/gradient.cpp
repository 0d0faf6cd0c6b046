// The gradient of a switch is a switch with every link reversed: rows that were gathered are
// scattered, what was passed whole is summed, and what was read from a tape is written to one.
#include "graph/edit.hpp"
#include "graph/rows.hpp"
#include "ops/switch/rules.hpp"

namespace switchyard::detail {
namespace {

constexpr BodyRules rules{.differentiate = differentiate_switch,
                          .make_runner = make_switch_runner,
                          .splits_rows = switch_splits_rows,
                          .own_inputs = 1};

class SwitchGradient {
 public:
  explicit SwitchGradient(const BodyBackward& given)
      : given_(given),
        taped_(copy_node(given.node, given.node.inputs)),
        tape_(static_cast<int>(given.node.types.size())),
        input_for_output_(given.gradients.size()),
        output_for_input_(given.node.inputs.size(), TensorNumbers::none) {
    taped_->types.push_back({uint8, {}, unknown_size, Form::tape});
    Tensors inputs{taped_->output(tape_)};
    for (std::size_t i = 0; i < given.gradients.size(); ++i) {
      if (!given.gradients[i].defined()) continue;
      input_for_output_[i] = static_cast<int>(inputs.size());
      inputs.push_back(given.gradients[i]);
    }
    backward_ = new_node(switch_gradient_op, std::move(inputs));
    backward_->attributes = given.node.attributes;
    for (Body& body : taped_->bodies) backward_->bodies.push_back(reverse(body));
  }

  TapedGradient result() const { return {terms_.empty() ? nullptr : taped_, terms_}; }

 private:
  // Also makes `forward` save what the result reads.
  Body reverse(Body& forward) {
    if (!forward.fault.empty()) return {};
    Body body;
    std::vector<std::size_t> seeded;
    for (std::size_t i = 0; i < forward.results.size(); ++i) {
      const Link& target = forward.targets[i];
      if (!given_.gradients[target.place].defined() || target.shape_only ||
          !is_differentiable(type_of(forward.results[i]))) {
        continue;
      }
      seeded.push_back(i);
      body.sources.push_back({input_for_output_[target.place], target.by_rows, target.entry});
    }
    BodyGradient gradient = given_.of_body(forward, seeded);
    static_cast<Function&>(body) = std::move(gradient.backward);
    forward.results = std::move(gradient.forward.results);
    for (int entry = 0; entry < std::ssize(gradient.saves_shape_only); ++entry) {
      forward.targets.push_back({tape_, false, entry, gradient.saves_shape_only[entry]});
      body.sources.push_back({0, false, entry});
    }
    for (const std::size_t parameter : gradient.parameters) {
      const Link& source = forward.sources[parameter];
      int& output = output_for_input_[source.place];
      if (output == TensorNumbers::none) output = add_output(given_.node.inputs[source.place]);
      body.targets.push_back({output, source.by_rows, source.entry});
    }
    for (const Tensor& global : gradient.globals) {
      if (output_for_global_.find(&node_of(global)) == TensorNumbers::none)
        output_for_global_.add(&node_of(global), 0, add_output(global));
      body.targets.push_back({output_for_global_.find(&node_of(global))});
    }
    return body;
  }

  int add_output(const Tensor& gradient_of) {
    const int output = static_cast<int>(terms_.size());
    backward_->types.push_back(type_of(gradient_of));
    terms_.emplace_back(gradient_of, backward_->output(output));
    return output;
  }

  const BodyBackward& given_;
  std::shared_ptr<Node> taped_, backward_;
  int tape_;
  std::vector<int> input_for_output_, output_for_input_;
  TensorNumbers output_for_global_;
  std::vector<std::pair<Tensor, Tensor>> terms_;
};

}  // namespace

constinit const OpDef switch_gradient_op{.name = "switch_gradient",
                                         .max_inputs = any_count,
                                         .flags = is_internal,
                                         .row_wise = never_row_wise,
                                         .bodies = &rules};

TapedGradient differentiate_switch(const BodyBackward& backward) {
  return SwitchGradient(backward).result();
}

}  // namespace switchyard::detail
