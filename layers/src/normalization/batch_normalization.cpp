#include <switchyard/layers/normalization.hpp>

#include "graph/leaves.hpp"
#include "normalization/standardizing.hpp"
#include "ops/promotion.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard {
namespace detail {
namespace {

class BatchNormalizationImpl : public StandardizingLayer<layers::BatchNormalizationOptions> {
 public:
  using StandardizingLayer::StandardizingLayer;

  std::string class_name() const override { return "BatchNormalization"; }
  bool freezes_to_inference() const override { return true; }

  void fields(Fields& f) override {
    StandardizingLayer::fields(f);
    f("axis", options_.axis);
    f("momentum", options_.momentum);
    f("moving_mean_initializer", options_.moving_mean_initializer);
    f("moving_variance_initializer", options_.moving_variance_initializer);
    f.ignored("synchronized");  // It means nothing to one process.
    f.fixed("renorm", false);
    f.ignored("renorm_clipping");
    f.ignored("renorm_momentum");
  }

  void configure() override {
    require(options_.momentum >= 0 && options_.momentum <= 1, "momentum must be in [0, 1], got {}",
            options_.momentum);
    StandardizingLayer::configure();
  }

  void build(const std::vector<Shape>& shapes) override {
    const Shape shape{fixed_size(only_shape(shapes), options_.axis)};
    add_weights(shape);
    mean_ = add_weight({.shape = shape,
                        .initializer = options_.moving_mean_initializer,
                        .trainable = false,
                        .name = "moving_mean"});
    variance_ = add_weight({.shape = shape,
                            .initializer = options_.moving_variance_initializer,
                            .trainable = false,
                            .name = "moving_variance"});
  }

  Tensor forward(const Tensor& input) override {
    require(input.rank() >= 2, "needs a batch axis and a channel axis, got shape {}",
            dims_of(input));
    check_size(input, options_.axis, dims_of(mean_)[0]);
    const Tensor x = as_real(input);
    const Tensor valid = valid_entries(x, mask_of(input));
    const auto by_batch = [&] { return normalized_by_batch(x, valid); };
    const auto by_history = [&] { return normalized(x - along_axis(mean_, x), variance_); };
    const auto in_branch = [&] {
      const Tensor enough =
          valid.defined() ? ops::sum(valid) > dims_of(mean_)[0] : ops::size(x) > dims_of(mean_)[0];
      return ops::cond(enough, by_batch, by_history, {.name = std::string(hidden_switch)});
    };
    return ops::cond(
        ops::training(), [&] { return ops::cond(in_row_branch(), in_branch, by_batch); },
        by_history);
  }

 private:
  // 1 where the mask keeps an entry and 0 elsewhere; undefined without a mask.
  static Tensor valid_entries(const Tensor& x, Tensor mask) {
    if (!mask.defined()) return {};
    while (mask.rank() < x.rank()) mask = ops::expand_dims(mask, -1);
    return ops::cast(mask, x.dtype()) * ops::ones_like(x);
  }

  Tensor along_axis(Tensor channels, const Tensor& x) const {
    for (int axis = dims_of(x).axis(options_.axis) + 1; axis < x.rank(); ++axis)
      channels = ops::expand_dims(channels, -1);
    return channels;
  }

  Tensor normalized(const Tensor& centered, const Tensor& variance) const {
    const Tensor inverse = ops::rsqrt(variance + options_.epsilon);
    const Tensor scaled =
        centered * along_axis(options_.scale ? inverse * gamma_ : inverse, centered);
    return options_.center ? scaled + along_axis(beta_, centered) : scaled;
  }

  Tensor normalized_by_batch(const Tensor& x, const Tensor& valid) const {
    const Dims& shape = dims_of(x);
    const bool is_plain =
        !valid.defined() && shape.axis(options_.axis) == x.rank() - 1 && shape.back() >= 0;
    const auto [y, mean, variance] =
        is_plain ? ops::normalize_batch(x, gamma_, beta_, options_.epsilon) : composed(x, valid);
    const Tensor carrier = with_update(y, mean_, mean, options_.momentum);
    return with_update(carrier, variance_, variance, options_.momentum);
  }

  // The one op takes no mask, and needs the channels last.
  ops::NormalizedBatch composed(const Tensor& x, const Tensor& valid) const {
    std::vector<int> axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != dims_of(x).axis(options_.axis)) axes.push_back(axis);
    }
    const auto average = [&](const Tensor& values) {
      return valid.defined() ? ops::sum(values * valid, axes) / (ops::sum(valid, axes) + 1e-7)
                             : ops::mean(values, axes);
    };
    const Tensor mean = average(x);
    const Tensor centered = x - along_axis(mean, x);
    const Tensor variance = average(ops::square(centered));
    return {normalized(centered, variance), mean, variance};
  }

  Variable mean_, variance_;
};

}  // namespace

LayerList batch_normalization_layers() { return {blank<BatchNormalizationImpl>}; }

}  // namespace detail

layers::BatchNormalization::BatchNormalization(BatchNormalizationOptions options)
    : Layer(detail::configured<detail::BatchNormalizationImpl>(std::move(options))) {}

}  // namespace switchyard
