#include "scores/means.hpp"

#include <switchyard/ops.hpp>

#include "ops/internal.hpp"
#include "ops/switch/switch.hpp"
#include "scores/targets.hpp"

namespace switchyard::detail {
namespace {

MetricSpec mean_of_terms(std::function<Terms(const Tensor&, const Tensor&)> terms) {
  const auto sums = [own = std::move(terms)](const Tensor& y_true, const Tensor& y_pred,
                                             const Tensor& mask, const Tensor& weights) -> Tensors {
    const Terms found = own(y_true, y_pred);
    const Tensor values = as_real(found.values);
    const Tensor valid = spread_over(found.valid, values);
    const Tensor given = combined(spread_over(mask, values), spread_over(weights, values));
    const Tensor factors = combined(given, valid);
    // As in Keras, an ignored class counts as a zero unless there are weights or a mask.
    return {ops::sum(combined(values, factors)),
            given.defined() ? ops::sum(factors) : ops::size(values)};
  };
  return {
      .name = {},
      .sums = sums,
      .result = [](std::span<const double> totals) { return ratio_or_zero(totals[0], totals[1]); },
      .is_mean = true};
}

}  // namespace

MetricSpec mean_of(PairFunction function) {
  return mean_of_terms([own = std::move(function)](const Tensor& y_true, const Tensor& y_pred) {
    return Terms{own(y_true, y_pred)};
  });
}

MetricSpec mean_of_loss(const Loss& loss) { return mean_of_terms(LossSpec::of(loss)->terms); }

MetricSpec mean_of_batch_losses(const Loss& loss) {
  MetricSpec spec = mean_of_loss(loss);
  if (LossSpec::of(loss)->reduction == LossSpec::Reduction::none) return spec;
  spec.sums = [loss](const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                     const Tensor& weights) -> Tensors {
    return {LossSpec::of(loss)->reduce(y_true, y_pred, mask, weights, nullptr), ops::constant(1.0)};
  };
  return spec;
}

MetricSpec mean_by_shapes(const std::string& suffix) {
  MetricSpec spec = mean_of({});
  spec.sums = [suffix](const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                       const Tensor& weights) {
    const auto family = [&](const char* name) {
      return [&, name] {
        return MetricSpec::of(Metric(name + suffix)).sums(y_true, y_pred, mask, weights);
      };
    };
    const auto by_last_size = [](const Tensor& x, const Callable& if_one,
                                 const Callable& otherwise) {
      return ops::multi::cond(dim(x, -1) == 1, if_one, otherwise, {std::string(hidden_switch)});
    };
    if (y_pred.rank() < 2) return family("binary")();
    return by_last_size(y_pred, family("binary"), [&] {
      if (y_true.rank() < y_pred.rank()) return family("sparse_categorical")();
      return by_last_size(y_true, family("sparse_categorical"), family("categorical"));
    });
  };
  return spec;
}

}  // namespace switchyard::detail
