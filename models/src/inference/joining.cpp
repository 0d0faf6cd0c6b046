#include "inference/joining.hpp"

#include "graph/leaves.hpp"
#include "ops/switch/switch.hpp"
#include "passes/lowering.hpp"

namespace switchyard::detail {
namespace {

// The types that the outputs would have if the largest fixed first dimension were the batch axis.
// That, and not a size that happens to match, says which of them have rows.
std::vector<Dims> shapes_with_free_rows(const Function& graph) {
  Index rows = 0;
  for (const Tensor& input : graph.parameters)
    rows = std::max(rows, dims_of(input).rank() > 0 ? dims_of(input)[0] : 0);
  Tensors inputs;
  for (const Tensor& input : graph.parameters) {
    Type type = type_of(input);
    if (type.shape.rank() > 0 && type.shape[0] == rows) type.shape[0] = batch_rows;
    inputs.push_back(make_placeholder(type));
  }
  // With one row, a choice for the batch must stay one.
  const Rewrite free_rows = [&](const Node& node, Tensors given) {
    if (node.is(switch_op) && !chooses_per_row(dims_of(node.inputs[0])))
      given[0] = make_placeholder(type_of(node.inputs[0]));
    return clone_node(node, std::move(given), free_rows);
  };
  Tensors outputs = graph.results;
  try {
    outputs = replay(graph, inputs, free_rows);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The model relies on the fixed size, so its outputs keep their fixed shapes.
  }
  std::vector<Dims> shapes;
  for (const Tensor& output : outputs) shapes.push_back(dims_of(output));
  return shapes;
}

}  // namespace

std::vector<Joiner> joiners_for(const ModelGraph& graph, const Batches& batches,
                                const Function& lowered, bool training) {
  if (batches.count() == 1) return {};
  // The lowered graph has the fixed sizes folded in.
  const std::vector<Dims> freed =
      batches.has_free_input()
          ? std::vector<Dims>()
          : shapes_with_free_rows(inline_calls(graph.without_masks(), training));
  std::vector<Joiner> joiners;
  for (std::size_t i = 0; i < lowered.results.size(); ++i)
    joiners.emplace_back(freed.empty() ? dims_of(lowered.results[i]) : freed[i],
                         graph.output_names[i]);
  return joiners;
}

void Joiner::add(const Value& result, Index fed_rows, Index batches_left) {
  const Dims part = result.shape.rank() == 0 ? Dims{1} : result.shape;
  const bool is_undeclared =
      !declared_.ranked() || (declared_.rank() > 0 && declared_[0] == unknown_size);
  const bool has_rows =
      is_undeclared ? part[0] == fed_rows : declared_.rank() > 0 && is_rows(declared_[0]);
  require(has_rows || result.shape.rank() == 0,
          "output \"{}\", of shape {}, has no rows to join over several batches; use "
          "predict_on_batch",
          name_, result.shape);
  if (!joined_) {
    Dims capacity = part;
    capacity[0] *= batches_left;
    joined_ = Array::zeros(capacity.to_shape(), result.dtype);
  }
  const Dims room(joined_->shape());
  require(part.without(0) == room.without(0) && rows_ + part[0] <= room[0],
          "output \"{}\" changes shape between batches, to {}; use predict_on_batch", name_,
          result.shape);
  copy_bytes(as_bytes(joined_->mutable_data()) + bytes_, result.data, result.bytes());
  rows_ += part[0];
  bytes_ += result.bytes();
}

}  // namespace switchyard::detail
