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

Variable::Variable(const Array& value, VariableOptions options) {
  auto weight = std::make_shared<Weight>();
  weight->value = value.copy();
  weight->name = std::move(options.name);
  weight->trainable = options.trainable && is_real(value.dtype());
  const auto node = new_node(variable_op, {});
  node->types = {{value.dtype(), Dims(value.shape())}};
  node->payload = std::move(weight);
  Tensor::operator=(node->output());
}

const std::string& Variable::name() const { return weight_of(*this).name; }

bool Variable::trainable() const { return weight_of(*this).trainable; }

void Variable::set_trainable(bool trainable) const {
  weight_of(*this).trainable = trainable && is_real(dtype());
  ++trainable_version();
}

Array Variable::value() const { return weight_of(*this).value.copy(); }

void Variable::assign(const Array& value) const {
  Array& own = weight_of(*this).value;
  require(value.shape() == own.shape(), "weight \"{}\" has shape {}, but was given {}", name(),
          own.shape(), value.shape());
  check_exact(value.data(), value.dtype(), own.dtype(), own.size());
  convert(value.data(), value.dtype(), own.mutable_data(), own.dtype(), own.size());
}

}  // namespace switchyard
