#include "graph/leaves.hpp"

#include <switchyard/ops/control_flow.hpp>

#include "graph/rows.hpp"

namespace switchyard {
namespace detail {

namespace {

struct PlaceholderSpec {
  std::string name;
  bool holds_texts;
};

constexpr OpDef leaf(std::string_view name) {
  return {.name = name, .min_inputs = 0, .row_wise = never_row_wise};
}

// A boolean scalar that lowering replaces by a constant.
constexpr OpDef question(std::string_view name, unsigned flags) {
  OpDef op = leaf(name);
  op.flags = is_unfoldable | flags;
  op.infer = [](Inference& in) { in.outputs[0] = {boolean, {}}; };
  return op;
}

}  // namespace

constinit const OpDef placeholder_op = leaf("placeholder");
constinit const OpDef constant_op = leaf("constant");
constinit const OpDef variable_op = leaf("variable");
constinit const OpDef training_op = question("training", 0);
constinit const OpDef in_row_branch_op = question("in_row_branch", is_internal);

Tensor in_row_branch() { return apply(in_row_branch_op, {}); }

Tensor make_placeholder(const Type& type, std::string name, bool holds_texts) {
  const auto node = new_node(placeholder_op, {});
  node->types.push_back(type);
  node->attributes = PlaceholderSpec{std::move(name), holds_texts};
  return node->output();
}

Tensor placeholder_like(const Tensor& argument) {
  const auto node = new_node(placeholder_op, {});
  node->types.push_back(type_of(argument));
  node->attributes = PlaceholderSpec{{}, is_text_placeholder(argument)};
  if (!is_real(argument.dtype())) node->known = node_of(argument).known;
  return node->output();
}

Tensor make_constant(Array value) {
  const auto node = new_node(constant_op, {});
  node->types.push_back({value.dtype(), Dims(value.shape())});
  node->known = std::make_shared<const Array>(std::move(value));
  return node->output();
}

Tensor scalar(double value, DType dtype) { return make_constant(Array(value).astype(dtype)); }

Tensor left_out() {
  const auto node = new_node(constant_op, {});
  node->types.push_back(Type::left_out(float32));
  return node->output();
}

std::string input_name(const Node& node) {
  return node.is(placeholder_op) ? node.attributes.as<PlaceholderSpec>().name : "";
}

bool is_text_placeholder(const Tensor& x) {
  const Node& node = node_of(x);
  return node.is(placeholder_op) && node.attributes.as<PlaceholderSpec>().holds_texts;
}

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
