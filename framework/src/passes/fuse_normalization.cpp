#include "passes/fuse_normalization.hpp"

#include <cmath>
#include <utility>

#include "graph/edit.hpp"
#include "ops/effects.hpp"
#include "ops/normalization.hpp"
#include "ops/sliding.hpp"

namespace switchyard::detail {
namespace {

using Spec = FusedNormalizationSpec;

// The end of a pattern that reads one tensor.
struct Ending {
  Tensor written, edited;  // What it reads, before and after the edits so far.
  int reads = 1;
  std::function<bool(Spec&)> add_to{};  // False if the normalization cannot take it in.
};

bool applies(const Tensor& x, Math math) { return node_of(x).op->math == math; }

std::optional<double> number_in(const Tensor& x) {
  const auto& known = node_of(x).known;
  if (!known || dims_of(x).rank() != 0) return {};
  const auto number = known->astype(float64).item<double>();
  return std::isfinite(number) ? std::optional(number) : std::nullopt;
}

bool is_linear(const Spec& spec) { return spec.slope == 1 && !spec.stops_at_zero && !spec.cap; }

class Matcher {
 public:
  Matcher(const Ordering& ordering, const std::vector<int>& uses)
      : ordering_(ordering), uses_(uses) {}

  std::optional<Ending> ending_at(const Node& node, const Tensors& inputs) const {
    const auto after_first = [&](std::function<bool(Spec&)> add_to) {
      return Ending{node.inputs[0], inputs[0], 1, std::move(add_to)};
    };
    if (node.op->math == Math::relu)
      return after_first([](Spec& spec) { return spec.stops_at_zero = is_linear(spec); });
    if (node.op->math == Math::add) return leaky_relu_at(node, inputs);
    if (const auto cap = node.op->math == Math::minimum ? number_in(inputs[1]) : std::nullopt)
      return after_first([=](Spec& spec) { return !std::exchange(spec.cap, cap); });
    if (const std::optional<AxisPair> pool = tiling_max_pool(node))
      return after_first(
          [=](Spec& spec) { return std::exchange(spec.pool, *pool) == Spec().pool; });
    return {};
  }

  // Whether nothing else needs the normalization's outputs, but for the updates that ride on it.
  bool is_sole_reader(const Ending& ending) const {
    Tensor x = ending.written;
    if (uses_of(x) != ending.reads) return false;
    int updates = 0;
    for (; node_of(x).is(update_op); ++updates) {
      x = node_of(x).inputs[0];
      if (uses_of(x) != 1) return false;
    }
    const Node& source = node_of(x);
    return !as_fused_spec(source) ||
           uses_of(source.output(1)) + uses_of(source.output(2)) == updates;
  }

 private:
  int uses_of(const Tensor& x) const { return uses_[ordering_.number_of(x)]; }
  bool is_private(const Tensor& x, Math math) const { return applies(x, math) && uses_of(x) == 1; }

  // relu(x) + slope * minimum(x, 0)
  std::optional<Ending> leaky_relu_at(const Node& node, const Tensors& inputs) const {
    if (!is_private(node.inputs[0], Math::relu) || !is_private(node.inputs[1], Math::multiply) ||
        !applies(inputs[0], Math::relu)) {
      return {};
    }
    const Tensor& x = node_of(node.inputs[0]).inputs[0];
    const std::span factors = node_of(node.inputs[1]).inputs;
    const std::optional<double> slope = number_in(factors[0]);
    if (!slope || *slope < 0 || !is_private(factors[1], Math::minimum)) return {};
    const std::span sides = node_of(factors[1]).inputs;
    if (!sides[0].is(x) || number_in(sides[1]) != 0.0) return {};
    return Ending{x, node_of(inputs[0]).inputs[0], 2, [=](Spec& spec) {
                    const bool fits = is_linear(spec);
                    spec.slope = *slope;
                    return fits;
                  }};
  }

  const Ordering& ordering_;
  const std::vector<int>& uses_;
};

}  // namespace

Tensor as_fused_normalization(const Node& node, const Tensors& inputs, const Ordering& ordering,
                              const std::vector<int>& uses) {
  const Matcher matcher(ordering, uses);
  const std::optional<Ending> ending = matcher.ending_at(node, inputs);
  if (!ending) return {};
  std::vector<const Node*> updates;
  Tensor y = ending->edited;
  while (node_of(y).is(update_op)) y = updates.emplace_back(&node_of(y))->inputs[0];
  const Node& source = node_of(y);
  std::optional<Spec> spec = as_fused_spec(source);
  const auto takes_statistic = [&](const Node* update) {
    return &node_of(update->inputs[2]) == &source && output_of(update->inputs[2]) != 0;
  };
  if (!spec || output_of(y) != 0 || !std::ranges::all_of(updates, takes_statistic) ||
      !matcher.is_sole_reader(*ending) || !ending->add_to(*spec)) {
    return {};
  }
  const OriginScope scope(source.origin);
  const Tensors outputs = fused_normalization(source.copy_of_inputs(), *spec);
  y = outputs[0];
  std::ranges::reverse(updates);
  for (const Node* update : updates) {
    const Tensor& statistic = outputs[output_of(update->inputs[2])];
    y = apply(update_op, {y, update->inputs[1], statistic}, update->attributes);
  }
  return y;
}

}  // namespace switchyard::detail
