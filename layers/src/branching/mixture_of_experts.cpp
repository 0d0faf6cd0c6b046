#include <switchyard/layers/branching.hpp>
#include <switchyard/layers/core.hpp>
#include <switchyard/ops.hpp>

#include "base/registry.hpp"
#include "graph/effects.hpp"
#include "ops/control_flow.hpp"
#include "ops/internal.hpp"

namespace switchyard {
namespace detail {
namespace {

// `weights` has one value for each row of `y`.
Tensor scaled_rows(const Tensor& y, Tensor weights) {
  while (weights.rank() < y.rank()) weights = ops::expand_dims(weights, -1);
  return y * weights;
}

class MixtureImpl : public BuiltinLayer {
 public:
  explicit MixtureImpl(std::vector<Layer> experts = {},
                       layers::MixtureOfExpertsOptions options = {})
      : BuiltinLayer(options), experts_(std::move(experts)), options_(std::move(options)) {}

  std::string class_name() const override { return "MixtureOfExperts"; }
  std::string module() const override { return "switchyard"; }

  void fields(Fields& f) override {
    f.required("experts", experts_);
    f.required("gate", options_.gate);
    f("top_k", options_.top_k);
    f("balance_loss_weight", options_.balance_loss_weight);
    f("train_all_experts", options_.train_all_experts);
  }

  void configure() override {
    require(options_.top_k >= 1 && options_.top_k <= count(),
            "top_k must be from 1 to the {} experts, got {}", count(), options_.top_k);
    require(options_.balance_loss_weight >= 0, "balance_loss_weight cannot be {}",
            options_.balance_loss_weight);
    if (!options_.gate.defined()) options_.gate = layers::Dense(count());
    state().adopt(options_.gate, "gate");
    for (int i = 0; i < count(); ++i) state().adopt(experts_[i], fmt::format("expert_{}", i));
  }

  Tensor forward(const Tensor& x) override {
    const Tensor logits = options_.gate(x);
    const int routed_axes = logits.rank() - 1;
    require(routed_axes >= 1 && routed_axes < x.rank() && dims_of(logits).back() == count(),
            "the gate must give {} logits for each row, but gave shape {}", count(),
            dims_of(logits));
    if (routed_axes == 1) return mix(x, logits, {});

    // Each token becomes a row.
    const ops::Extents sizes = extents_of(x);
    ops::Extents tokens(sizes.begin() + routed_axes - 1, sizes.end());
    tokens[0] = -1;
    const Tensor mask = mask_of(x);
    const bool masks_tokens = mask.defined() && mask.rank() == routed_axes;
    const Tensor y = mix(ops::reshape(x, tokens), ops::reshape(logits, {-1, count()}),
                         masks_tokens ? ops::reshape(mask, {-1}) : Tensor());
    ops::Extents shape(sizes.begin(), sizes.begin() + routed_axes);
    for (int axis = 1; axis < y.rank(); ++axis) shape.emplace_back(dim(y, axis));
    return with_mask(ops::reshape(y, shape), mask);
  }

 private:
  int count() const { return static_cast<int>(experts_.size()); }

  Tensor mix(const Tensor& x, const Tensor& logits, const Tensor& valid) const {
    const Tensor gates = ops::softmax(logits);
    const ops::TopK top = ops::top_k(gates, options_.top_k);
    const auto routed = [&] {
      Tensor y;
      for (int k = 0; k < options_.top_k; ++k) {
        const Tensor chosen = switch_on(ops::take(top.indices, k, 1), experts_, {}, {x}, {}).at(0);
        const Tensor part = scaled_rows(chosen, ops::take(top.values, k, 1));
        y = k == 0 ? part : y + part;
      }
      return y;
    };
    const auto all = [&] {
      Tensor y;
      for (int i = 0; i < count(); ++i) {
        const Tensor part = scaled_rows(experts_[i](x), ops::take(gates, i, 1));
        y = i == 0 ? part : y + part;
      }
      return y;
    };
    const auto in_training = [&] {
      Tensor y = options_.train_all_experts ? all() : routed();
      return options_.balance_loss_weight == 0 ? y
                                               : with_loss(y, imbalance(gates, top.indices, valid));
    };
    return ops::cond(ops::training(), in_training, routed);
  }

  Tensor imbalance(const Tensor& gates, const Tensor& chosen, const Tensor& valid) const {
    const auto average = [&](const Tensor& rows) {
      if (!valid.defined()) return ops::mean(rows, 0);
      return ops::sum(scaled_rows(rows, valid), 0) / ops::maximum(ops::sum(valid), 1);
    };
    const Tensor shares = average(ops::mean(ops::one_hot(chosen, count(), gates.dtype()), 1));
    return options_.balance_loss_weight * count() * ops::sum(shares * average(gates));
  }

  std::vector<Layer> experts_;
  layers::MixtureOfExpertsOptions options_;
};

}  // namespace

LayerList expert_layers() { return {blank<MixtureImpl>}; }

}  // namespace detail

layers::MixtureOfExperts::MixtureOfExperts(std::vector<Layer> experts,
                                           MixtureOfExpertsOptions options)
    : Layer(detail::configured<detail::MixtureImpl>(std::move(experts), std::move(options))) {}

}  // namespace switchyard
