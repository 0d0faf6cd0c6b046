#include "graph/leaves.hpp"

#include <switchyard/ops/control_flow.hpp>
#include <switchyard/ops/math.hpp>

namespace switchyard {
namespace detail {

const OpDef placeholder_op{.name = "placeholder", .min_inputs = 0};
const OpDef constant_op{.name = "constant", .min_inputs = 0};
const OpDef variable_op{.name = "variable", .min_inputs = 0};
const OpDef training_op{
    .name = "training", .min_inputs = 0, .flags = is_unfoldable, .infer = [](Inference& in) {
      in.outputs[0] = {boolean, {}};
    }};

const OpDef in_row_branch_op{.name = "in_row_branch",
                             .min_inputs = 0,
                             .flags = is_unfoldable | is_internal,
                             .infer = training_op.infer};

Tensor in_row_branch() { return apply(in_row_branch_op, {}); }

Tensor make_placeholder(const Type& type, std::string name) {
  const auto node = new_node(placeholder_op, {});
  node->types = {type};
  node->attributes.text = std::move(name);
  return node->output();
}

Tensor placeholder_like(const Tensor& argument) {
  const auto node = new_node(placeholder_op, {});
  node->types = {type_of(argument)};
  if (!is_real(argument.dtype())) node->known = node_of(argument).known;
  return node->output();
}

Tensor make_constant(Array value) {
  const auto node = new_node(constant_op, {});
  node->types = {{value.dtype(), Dims(value.shape())}};
  node->known = std::move(value);
  return node->output();
}

Tensor scalar(double value, DType dtype) { return make_constant(Array(value).astype(dtype)); }

Tensor cast_to(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : ops::cast(x, dtype);
}

Tensor as_real(const Tensor& x) { return cast_to(x, std::max(x.dtype(), float32)); }

Weight& weight_of(const Tensor& variable) {
  const Node& node = node_of(variable);
  require(node.is(variable_op), "this tensor is not a Variable");
  return static_cast<Weight&>(*node.payload);
}

Variable as_variable(const Tensor& variable) {
  Variable result;
  static_cast<Tensor&>(result) = variable;
  return result;
}

std::atomic<std::uint64_t>& trainable_version() {
  static std::atomic<std::uint64_t> version{0};
  return version;
}

}  // namespace detail

using namespace detail;

Tensor ops::training() { return apply(training_op, {}); }

}  // namespace switchyard
