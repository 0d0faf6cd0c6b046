#include "model/cut.hpp"

#include <set>
#include <switchyard/input.hpp>

#include "graph/leaves.hpp"
#include "model/model_graph.hpp"

namespace switchyard::detail {
namespace {

bool is_input(const Tensor& x) { return !input_name(node_of(x)).empty(); }

// The masks of `inputs` that are read on the way to `results`, each with its input's position.
std::vector<std::pair<Tensor, std::size_t>> masks_read(const Tensors& inputs,
                                                       const Tensors& results) {
  const TensorSet given(inputs.begin(), inputs.end());
  TensorSet masks, reached;
  for (const Tensor& input : inputs) {
    if (mask_of(input).defined() && !given.contains(mask_of(input))) masks.insert(mask_of(input));
  }
  sorted_nodes(results, [&](const Tensor& x) {
    if (masks.contains(x)) reached.insert(x);
    return masks.contains(x) || given.contains(x);
  });
  std::vector<std::pair<Tensor, std::size_t>> list;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (reached.erase(mask_of(inputs[i])) > 0) list.emplace_back(mask_of(inputs[i]), i);
  }
  return list;
}

}  // namespace

Function starting_at(const Tensors& inputs, const Tensors& outputs) {
  if (std::ranges::all_of(inputs, is_input)) return {inputs, outputs};
  std::set<std::string> taken;
  for (const Tensor& input : inputs) taken.insert(input_name(node_of(input)));
  const auto input_like = [&](const Tensor& x, const std::string& stem) {
    require(dims_of(x).ranked(), "a Model cannot start from \"{}\", whose rank is unknown", stem);
    return Input({.batch_shape = dims_of(x).to_shape(),
                  .dtype = x.dtype(),
                  .name = claim_name(stem, taken)});
  };

  const auto [results, layout] = MaskLayout::flatten(outputs);
  Function old{inputs, results};
  Tensors fresh;
  TensorSet seen;
  for (const Tensor& x : inputs) {
    require(!is_global(node_of(x)), "input {} of the Model is a constant or a weight",
            fresh.size());
    require(seen.insert(x).second, "input {} of the Model is given twice", fresh.size());
    fresh.push_back(is_input(x) ? x : input_like(x, name_of_maker(x)));
  }
  for (const auto& [mask, position] : masks_read(inputs, results)) {
    old.parameters.push_back(mask);
    fresh.push_back(input_like(mask, input_name(node_of(fresh[position])) + "_mask"));
  }
  // An Input that is missing stays, for the Model to name.
  const Tensors copies = replay(old, fresh, [](const Node& node, Tensors given) {
    return node.is(placeholder_op) ? node.outputs() : clone_node(node, std::move(given));
  });
  return {fresh, layout.restore(copies)};
}

}  // namespace switchyard::detail
