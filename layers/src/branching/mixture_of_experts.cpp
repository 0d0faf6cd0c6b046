#include <switchyard/layers/branching.hpp>
#include <switchyard/layers/core.hpp>
#include <switchyard/ops.hpp>

#include "base/call.hpp"
#include "base/families.hpp"
#include "branching/tokens.hpp"
#include "graph/rows.hpp"
#include "ops/control_flow.hpp"
#include "ops/effects.hpp"
#include "ops/internal.hpp"

namespace switchyard {
namespace detail {
namespace {

// `weights` has the first axes of `y`.
Tensor scaled_rows(const Tensor& y, Tensor weights) {
  while (weights.rank() < y.rank()) weights = ops::expand_dims(weights, -1);
  return y * weights;
}

// Each row `times` times in succession.
Tensor repeated_rows(const Tensor& x, int times) {
  return to_rows(ops::stack(Tensors(times, x), 1), 2);
}

// Adds one expert's part. An entry stays valid only if every part with a mask says so.
Tensor plus_scaled(const Tensor& sum, const Tensor& part, const Tensor& weights) {
  const Tensor scaled = scaled_rows(part, weights);
  if (!sum.defined()) return with_mask(scaled, mask_of(part));
  const Tensor a = mask_of(sum), b = mask_of(part);
  return with_mask(sum + scaled, !a.defined() ? b : b.defined() ? a & b : a);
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
    f.unless_default("normalize_gates", options_.normalize_gates);
    f.unless_default("return_choices", options_.return_choices);
    if (f.is_reading()) format_version_ = 1;
    f("format_version", format_version_);
  }

  void configure() override {
    require(options_.top_k >= 1 && options_.top_k <= count(),
            "top_k must be from 1 to the {} experts, got {}", count(), options_.top_k);
    require(options_.balance_loss_weight >= 0, "balance_loss_weight cannot be {}",
            options_.balance_loss_weight);
    require(format_version_ == 1 || format_version_ == 2, "format_version cannot be {}",
            format_version_);
    if (!options_.gate.defined()) options_.gate = layers::Dense(count());
    state().add_child(options_.gate, "gate");
    for (int i = 0; i < count(); ++i) state().add_child(experts_[i], fmt::format("expert_{}", i));
  }

  Tensors call(const Tensors& inputs) override {
    require(inputs.size() == 1, "takes one input, got {}", inputs.size());
    const Tensor& x = inputs[0];
    const Tensor logits = options_.gate(x);
    const int routed_axes = logits.rank() - 1;
    require(routed_axes >= 1 && routed_axes < x.rank() && dims_of(logits).back() == count(),
            "the gate must give {} logits for each row, but gave shape {}", count(),
            dims_of(logits));
    // A single fixed row or token is a choice for the batch.
    const bool is_single = dims_of(logits).slice(0, routed_axes) == Dims::filled(routed_axes, 1);
    const bool frees_rows = !has_rows(logits) && !is_single;
    Tensors outputs = frees_rows ? route(ops::as_rows(x), ops::as_rows(logits)) : route(x, logits);
    if (routed_axes > 1 || frees_rows) {
      for (Tensor& y : outputs) y = from_tokens(y, leading_sizes(x, routed_axes));
    }
    if (routed_axes > 1) outputs[0] = with_mask(outputs[0], mask_of(x));
    return outputs;
  }

 private:
  int count() const { return static_cast<int>(experts_.size()); }
  // Such a layer trains on as it began, with the same draws: it has a switch for each choice, and
  // neither hands masks to the experts of tokens nor takes those of experts.
  bool is_from_format_1() const { return format_version_ == 1; }

  // The outputs, with a row for each token.
  Tensors route(const Tensor& x, const Tensor& logits) const {
    const int routed_axes = logits.rank() - 1;
    const Tensor flags = token_flags(x, routed_axes);
    if (routed_axes == 1) {
      Tensors outputs = mix(x, logits, flags);
      if (is_from_format_1()) outputs[0] = with_mask(outputs[0], {});
      return outputs;
    }
    const Tensor tokens = is_from_format_1() ? to_rows(x, routed_axes) : to_tokens(x, routed_axes);
    Tensors outputs = mix(tokens, to_rows(logits, routed_axes),
                          flags.defined() ? to_rows(flags, routed_axes) : flags);
    outputs[0] = with_mask(outputs[0], {});
    return outputs;
  }

  // Whether each routed row or token counts. Undefined unless the mask is of whole ones.
  Tensor token_flags(const Tensor& x, int routed_axes) const {
    const Tensor mask = mask_of(x);
    if (!mask.defined() || mask.rank() > routed_axes) return {};
    if (is_from_format_1() && (routed_axes == 1 || mask.rank() < routed_axes)) return {};
    return mask_over(x, routed_axes);
  }

  Tensor run_experts(const Tensor& index, const Tensor& x) const {
    return switch_on(index, experts_, {}, {x}, {}).at(0);
  }

  // A switch for each choice.
  Tensor routed_apart(const Tensor& x, const ops::TopK& top) const {
    Tensor y;
    for (int k = 0; k < options_.top_k; ++k)
      y = plus_scaled(y, run_experts(ops::take(top.indices, k, 1), x), ops::take(top.values, k, 1));
    return y;
  }

  // One switch over all choices of all rows, so that each expert runs once. It is traced for one
  // choice and then copied, which also repeats the rows of any tensor that an expert captures.
  Tensor routed_together(const Tensor& x, const ops::TopK& top) const {
    const Tensor index = ops::take(top.indices, 0, 1);
    const Function one_choice =
        trace({index}, [&] { return MaskLayout::flatten({run_experts(index, x)}).first; });
    Tensors arguments{to_rows(top.indices, 2)};
    for (const Tensor& used : std::span(one_choice.parameters).subspan(1)) {
      arguments.push_back(has_rows(used) ? repeated_rows(used, options_.top_k) : used);
    }
    const Tensors results = replay(one_choice, arguments);
    const ops::Extents choices{dim(x, 0), options_.top_k};
    const Tensor y = ops::sum(scaled_rows(from_rows(results[0], choices), top.values), 1);
    return results.size() == 1 ? y : with_mask(y, ops::all(from_rows(results[1], choices), 1));
  }

  Tensors mix(const Tensor& x, const Tensor& logits, const Tensor& valid) const {
    const Tensor gates = ops::softmax(logits);
    ops::TopK top = ops::top_k(gates, options_.top_k);
    if (options_.normalize_gates) top.values = top.values / ops::sum(top.values, 1, true);
    // The choices of a single fixed row are all different experts.
    const bool may_repeat = options_.top_k > 1 && dims_of(logits)[0] != 1;
    const auto routed = [&] {
      return may_repeat && !is_from_format_1() ? routed_together(x, top) : routed_apart(x, top);
    };
    const auto all = [&] {
      Tensor y;
      for (int i = 0; i < count(); ++i) y = plus_scaled(y, experts_[i](x), ops::take(gates, i, 1));
      return y;
    };
    const auto in_training = [&] {
      Tensor y = options_.train_all_experts ? all() : routed();
      return options_.balance_loss_weight == 0 ? y
                                               : with_loss(y, imbalance(gates, top.indices, valid),
                                                           state().name + "_balance_loss");
    };
    const Tensor y = ops::cond(ops::training(), in_training, routed);
    return options_.return_choices ? Tensors{y, top.indices, top.values} : Tensors{y};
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
  int format_version_ = 2;
};

}  // namespace

LayerList expert_layers() { return {blank<MixtureImpl>}; }

}  // namespace detail

layers::MixtureOfExperts::MixtureOfExperts(std::vector<Layer> experts,
                                           MixtureOfExpertsOptions options)
    : Layer(detail::configured<detail::MixtureImpl>(std::move(experts), std::move(options))) {}

}  // namespace switchyard
