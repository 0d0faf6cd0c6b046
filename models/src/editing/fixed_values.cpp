#include "editing/fixed_values.hpp"

#include <cstring>
#include <numeric>
#include <switchyard/ops.hpp>

#include "core/elements.hpp"
#include "graph/evaluate.hpp"
#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/control_flow.hpp"
#include "ops/promotion.hpp"

namespace switchyard::detail {
namespace {

// Larger values stay as the ops that make them.
constexpr Index largest_value = Index{1} << 16;

bool is_uniform(const Array& value) {
  const Index width = bytes_of(value.dtype());
  return value.size() > 0 &&
         std::memcmp(value.data(), as_bytes(value.data()) + width, (value.size() - 1) * width) == 0;
}

// Whether each value of the output is one of the first input's.
bool only_picks(const Node& node) {
  constexpr std::array<std::string_view, 8> names{"broadcast_to", "slice", "take", "transpose",
                                                  "max",          "min",   "any",  "all"};
  return node.types[0].dtype == node.inputs[0].dtype() &&
         (node.op->has(is_view) || std::ranges::count(names, node.op->name) > 0);
}

bool is_element_wise(const OpDef& op) {
  return op.row_wise == row_wise_if_broadcast || op.math != Math::none || op.name == "cast";
}

std::optional<Array> evaluated(const Tensor& x) {
  return node_of(x).known ? *node_of(x).known : evaluate_if_known(node_of(x), largest_value);
}

// An op that fails on these values is left to fail in a run, if it is reached.
std::optional<Array> evaluated(const Node& node, Tensors constants) {
  try {
    return evaluated(apply(*node.op, std::move(constants), node.attributes));
  } catch (const ShapeError&) {
    return std::nullopt;
  }
}

std::optional<Array> spread(const Array& value, const Dims& shape) {
  if (Dims(value.shape()) == shape) return value;
  return evaluated(ops::broadcast_to(make_constant(value), shape.to_shape()));
}

// An int32 zero for each row of `x`, which reads at most one entry of each.
Tensor zero_for_each_row(const Tensor& x) {
  const int rank = dims_of(x).rank();
  if (rank == 1) return ops::zeros_like(cast_to(x, int32));
  std::vector<ops::Range> corner(rank, {0, 1});
  corner[0] = {};
  std::vector<int> axes(rank - 1);
  std::iota(axes.begin(), axes.end(), 1);
  return ops::sum(ops::zeros_like(cast_to(ops::slice(x, corner), int32)), axes);
}

Tensor plus_zeros(const Tensor& x, const Tensor& zeros) {
  return x.dtype() == boolean ? cast_to(zeros, boolean) | x : cast_to(zeros, x.dtype()) + x;
}

}  // namespace

void FixedValues::set(const Tensor& x, const Array& value) {
  values_[x] = is_uniform(value) ? Array::borrow(value.data(), {}, value.dtype()).copy() : value;
}

const Array* FixedValues::find(const Tensor& x) const {
  const auto found = values_.find(x);
  return found != values_.end() ? &found->second : nullptr;
}

const Array* FixedValues::fixed_or_known(const Tensor& x) const {
  const auto& known = node_of(x).known;
  return values_.contains(x) || !known ? find(x) : &*known;
}

std::optional<bool> FixedValues::truth_of(const Tensor& x) const {
  const Array* value = find(x);
  if (value == nullptr || value->size() != 1) return std::nullopt;
  return element_at(value->data(), value->dtype(), 0) != 0;
}

std::vector<int> FixedValues::keys_of(const Tensor& index) const {
  if (const Array* value = find(index))
    return {value->values<int>().begin(), value->values<int>().end()};
  return possible_cases(index, std::bind_front(&FixedValues::truth_of, this));
}

void FixedValues::follow(const Node& node) {
  if (const std::optional<Array> value = value_of(node)) set(node.output(), *value);
}

std::optional<Array> FixedValues::value_of(const Node& node) const {
  const OpDef& op = *node.op;
  const auto is_fixed = [&](const Tensor& input) { return values_.contains(input); };
  if (node.types.size() != 1 || op.has(is_unfoldable | is_random | has_effect) ||
      std::ranges::none_of(node.inputs, is_fixed)) {
    return std::nullopt;
  }
  if (node.known) return *node.known;
  const Array* first = find(node.inputs[0]);
  if (first != nullptr && first->shape().rank() == 0 && only_picks(node)) return *first;
  if (!is_element_wise(op)) return for_one_row(node);
  Tensors constants;
  for (const Tensor& input : node.inputs) {
    const Array* value = fixed_or_known(input);
    if (value == nullptr) return short_circuit(node);
    constants.push_back(make_constant(*value));
  }
  return evaluated(node, std::move(constants));
}

std::optional<Array> FixedValues::short_circuit(const Node& node) const {
  const bool decisive = node.op->name == "logical_or";
  if (!decisive && node.op->name != "logical_and") return std::nullopt;
  for (const Tensor& input : node.inputs) {
    if (truth_of(input) == decisive) return Array(decisive);
  }
  return std::nullopt;
}

// An op that treats rows apart gives all of them what it gives one.
std::optional<Array> FixedValues::for_one_row(const Node& node) const {
  const Index rows = has_rows(node.output()) ? node.types[0].shape[0] : unknown_size;
  if (rows != unknown_size && (!counts_rows(rows) || !runs_on_some_rows(node, rows)))
    return std::nullopt;
  Tensors constants;
  for (const Tensor& input : node.inputs) {
    if (is_rows(rows) && type_of(input).symbol == rows) {
      constants.push_back(scalar(1, int32));
      continue;
    }
    Dims shape = dims_of(input);
    if (has_rows(input) && shape[0] == rows) shape[0] = 1;
    const Array* value = fixed_or_known(input);
    const auto whole = value != nullptr && shape.known() ? spread(*value, shape) : std::nullopt;
    if (!whole) return std::nullopt;
    constants.push_back(make_constant(*whole));
  }
  return evaluated(node, std::move(constants));
}

bool can_be_filled(const Type& type) {
  const Dims& shape = type.shape;
  return shape.known() || (shape.rank() > 0 && is_rows(shape[0]) && shape.without(0).known());
}

Tensor filled(const Type& type, const Array& value, const Tensor& rows) {
  Dims shape = type.shape;
  const bool is_free = !shape.known();
  if (is_free) shape[0] = 1;
  const std::optional<Array> whole = spread(value, shape);
  const Tensor constant =
      whole ? make_constant(*whole) : ops::broadcast_to(make_constant(value), shape.to_shape());
  if (!is_free) return constant;
  Tensor zeros = zero_for_each_row(rows);
  while (dims_of(zeros).rank() < shape.rank()) zeros = ops::expand_dims(zeros, -1);
  return plus_zeros(constant, zeros);
}

Tensor derived_from(const Tensor& source, const Tensor& x) {
  return plus_zeros(x, ops::sum(zero_for_each_row(source)));
}

}  // namespace switchyard::detail
