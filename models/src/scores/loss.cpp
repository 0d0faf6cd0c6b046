// Weighs and reduces the terms of any loss, built in or a user's.
#include "scores/loss.hpp"

#include <switchyard/ops.hpp>

#include "distributed/process_sum.hpp"
#include "graph/function.hpp"
#include "graph/leaves.hpp"
#include "ops/internal.hpp"
#include "scores/targets.hpp"

namespace switchyard {
namespace detail {
namespace {

using namespace ops;

// A loss inside a model is saved with it, and a file cannot name these ops.
Tensors without_internal_ops(const Node& node, Tensors inputs) {
  if (node.op->name == "reshape_like") return {reshape(inputs[0], extents_of(inputs[1]))};
  if (node.op->name != "sparse_cross_entropy") return clone_node(node, std::move(inputs));
  // A negative label must fail too, and not count from the end.
  const Tensor labels = cast_to(inputs[1], int32);
  const Tensor places = expand_dims(where(labels < 0, dim(inputs[0], -1), labels), -1);
  return {-squeeze(take_along_axis(log_softmax(inputs[0]), places, -1), -1)};
}

}  // namespace

Loss LossSpec::wrap(LossSpec spec) {
  Loss loss;
  loss.spec_ = std::make_shared<LossSpec>(std::move(spec));
  return loss;
}

Terms LossSpec::weigh(const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                      const Tensor& weights) const {
  const Terms found = terms(y_true, y_pred);
  Tensor values = as_real(found.values);
  // One value for the whole batch stands for each row or step.
  if (const Tensor& given = mask.defined() ? mask : weights;
      given.defined() && dims_of(values).rank() == 0)
    values = broadcast_like(values, given);
  const Tensor valid = combined(spread_over(mask, values), spread_over(found.valid, values));
  const Tensor factors = combined(valid, spread_over(weights, values));
  return {combined(values, factors), reduction == Reduction::weighted_mean ? factors
                                     : reduction == Reduction::mean        ? valid
                                                                           : Tensor()};
}

Tensor LossSpec::reduce(const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                        const Tensor& weights, Cluster* cluster) const {
  const auto [weighted, counts] = weigh(y_true, y_pred, mask, weights);
  const Tensor total = ops::sum(weighted);
  if (reduction == Reduction::sum) return total;
  Tensor average;
  if (!counts.defined() && cluster == nullptr) {
    average = ops::mean(weighted);
  } else {
    const Tensor own_count = counts.defined() ? ops::sum(counts) : ops::size(weighted);
    const Tensor count = cluster != nullptr ? sum_over_processes(*cluster, own_count) : own_count;
    average = total / ops::where(count == 0, 1, count);
  }
  if (reduction != Reduction::none) return average;
  // Keras then logs the mean, but takes the gradient of the sum.
  return ops::stop_gradient(average) + (total - ops::stop_gradient(total));
}

}  // namespace detail

using namespace detail;

Tensor Loss::operator()(const Tensor& y_true, const Tensor& y_pred,
                        const Tensor& sample_weight) const {
  require(spec_ != nullptr, "this Loss is undefined: nothing was assigned to it");
  const Function loss = trace({}, [&] {
    if (spec_->reduction == LossSpec::Reduction::none)
      return Tensors{spec_->weigh(y_true, y_pred, mask_of(y_pred), sample_weight).values};
    return Tensors{spec_->reduce(y_true, y_pred, mask_of(y_pred), sample_weight, nullptr)};
  });
  return replay(loss, loss.parameters, without_internal_ops)[0];
}

Loss Loss::from_function(std::function<Tensor(const Tensor&, const Tensor&)> function) {
  require(static_cast<bool>(function), "the function of a loss or metric is empty");
  return LossSpec::wrap(
      {[own = std::move(function)](const Tensor& y_true, const Tensor& y_pred) -> Terms {
        // As in Keras, targets get the predictions' dtype, and a last axis of 1 that they lack.
        Tensor targets = cast_to(y_true, as_real(y_pred).dtype());
        const Dims& wanted = dims_of(y_pred);
        if (targets.rank() + 1 == wanted.rank() && wanted.back() == 1)
          targets = ops::expand_dims(targets, -1);
        if (wanted.ranked() && targets.rank() == wanted.rank() + 1 && dims_of(targets).back() == 1)
          targets = ops::squeeze(targets, -1);
        return {own(targets, y_pred)};
      }});
}

}  // namespace switchyard
