// SwitchCase is a recording of one switch; see ops/switch/switch.hpp. branches.cpp reads it back.
#include <switchyard/layers/branching.hpp>

#include "branching/tokens.hpp"
#include "core/traced.hpp"
#include "graph/rows.hpp"
#include "ops/control_flow.hpp"

namespace switchyard {

using namespace detail;

namespace {

Tensors route(const Tensors& inputs, const Branches& branches, const Callable& otherwise) {
  return switch_on(inputs[0], branches, otherwise, {inputs.begin() + 1, inputs.end()}, {});
}

void check_tokens(const Tensors& inputs) {
  const Dims& index = dims_of(inputs[0]);
  require(index.rank() > 0, "with per_token, the index needs an axis of rows, but has shape {}",
          index);
  for (const Tensor& input : inputs) {
    const Dims& shape = dims_of(input);
    require(shape.rank() >= index.rank() && compatible(shape.slice(0, index.rank()), index),
            "with per_token, each input's shape must start with the index's, {}, but one is {}",
            index, shape);
  }
}

Tensors route_tokens(const Tensors& inputs, const Branches& branches, const Callable& otherwise) {
  check_tokens(inputs);
  const int axes = inputs[0].rank();
  const ops::Extents sizes = leading_sizes(inputs[inputs.size() > 1 ? 1 : 0], axes);
  Tensors tokens = inputs;
  // Free sizes can be compared only in a run, and no longer once they are merged.
  tokens[0] = ops::broadcast_to(inputs[0], sizes);
  for (Tensor& x : tokens) x = to_tokens(has_rows(x) ? x : ops::as_rows(x), axes);

  // Padding stays padding, whatever a branch makes of it.
  const auto padded = std::find_if(inputs.begin() + 1, inputs.end(), [&](const Tensor& x) {
    return axes > 1 && mask_of(x).defined() && mask_of(x).rank() <= axes;
  });
  Tensors outputs = route(tokens, branches, otherwise);
  for (Tensor& y : outputs) {
    y = padded != inputs.end() ? with_mask(from_rows(y, sizes), mask_of(*padded))
                               : from_tokens(y, sizes);
  }
  return outputs;
}

}  // namespace

layers::SwitchCase::SwitchCase(Branches branches, SwitchCaseOptions options)
    : Layer(configured<TracedLayer>(
          "SwitchCase",
          [list = std::move(branches), otherwise = std::move(options.default_branch),
           per_token = options.per_token](const Tensors& inputs) {
            require(!inputs.empty(), "takes the index as its first input");
            return (per_token ? route_tokens : route)(inputs, list, otherwise);
          },
          LayerOptions{options.trainable, std::move(options.name)})) {}

}  // namespace switchyard
