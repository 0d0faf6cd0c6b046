#include <switchyard/layers/normalization.hpp>

#include "normalization/standardizing.hpp"
#include "ops/promotion.hpp"

namespace switchyard {
namespace detail {
namespace {

class LayerNormalizationImpl : public StandardizingLayer<layers::LayerNormalizationOptions> {
 public:
  using StandardizingLayer::StandardizingLayer;

  std::string class_name() const override { return "LayerNormalization"; }

  void fields(Fields& f) override {
    StandardizingLayer::fields(f);
    f("axis", options_.axis.list);
    f.fixed("rms_scaling", false);
  }

  void configure() override {
    StandardizingLayer::configure();
    require(!options_.axis.list.empty(), "needs at least one axis");
    // Keras orders the weights' axes by these numbers, even where their signs differ.
    std::ranges::sort(options_.axis.list);
  }

  void build(const std::vector<Shape>& shapes) override {
    sizes_ = {};
    for (const int axis : options_.axis.list)
      sizes_.push_back(fixed_size(only_shape(shapes), axis));
    add_weights(sizes_);
  }

  Tensor forward(const Tensor& x) override {
    for (int i = 0; i < sizes_.rank(); ++i) check_size(x, options_.axis.list[i], sizes_[i]);
    return ops::layer_normalization(x, gamma_, beta_, options_.axis.list, options_.epsilon);
  }

 private:
  Shape sizes_;
};

class GroupNormalizationImpl : public StandardizingLayer<layers::GroupNormalizationOptions> {
 public:
  using StandardizingLayer::StandardizingLayer;

  std::string class_name() const override { return "GroupNormalization"; }

  void fields(Fields& f) override {
    StandardizingLayer::fields(f);
    f("groups", options_.groups);
    f("axis", options_.axis);
  }

  void configure() override {
    StandardizingLayer::configure();
    require(options_.groups > 0 || options_.groups == -1, "groups must be positive or -1, got {}",
            options_.groups);
  }

  void build(const std::vector<Shape>& shapes) override {
    channels_ = fixed_size(only_shape(shapes), options_.axis);
    require(channels_ > 0 && channels_ % groups() == 0, "{} channels do not make {} equal groups",
            channels_, groups());
    add_weights({channels_});
  }

  Tensor forward(const Tensor& x) override {
    check_size(x, options_.axis, channels_);
    const int channel_axis = Dims(x.shape()).axis(options_.axis);
    require(channel_axis != 0, "the channels cannot be on the batch axis");
    ops::Extents row;
    std::vector<int> within_group;
    for (int axis = 1; axis < x.rank(); ++axis) {
      if (axis == channel_axis) row.emplace_back(groups());
      row.push_back(axis == channel_axis ? channels_ / groups() : extent_of(x, axis));
      within_group.push_back(static_cast<int>(row.size()));
    }
    Tensor y = reshape_like(standardized(reshape_rows(as_real(x), row), within_group), x);
    if (options_.scale) y = y * along_axes(gamma_, x, {channel_axis});
    return options_.center ? y + along_axes(beta_, x, {channel_axis}) : y;
  }

 private:
  Index groups() const { return options_.groups == -1 ? channels_ : options_.groups; }

  Tensor standardized(const Tensor& x, const std::vector<int>& axes) const {
    const Tensor centered = x - ops::mean(x, axes, true);
    return centered * ops::rsqrt(ops::mean(ops::square(centered), axes, true) + options_.epsilon);
  }

  Index channels_ = 0;
};

class RMSNormalizationImpl : public BuiltinLayer {
 public:
  explicit RMSNormalizationImpl(const layers::RMSNormalizationOptions& options = {})
      : BuiltinLayer(options), axes_(options.axis.list), epsilon_(options.epsilon) {}

  std::string class_name() const override { return "RMSNormalization"; }

  void fields(Fields& f) override {
    f("axis", axes_);
    f("epsilon", epsilon_);
  }

  void configure() override {
    require(!axes_.empty(), "needs at least one axis");
    require(epsilon_ >= 0, "epsilon cannot be {}", epsilon_);
    std::ranges::sort(axes_);
  }

  void build(const std::vector<Shape>& shapes) override {
    Shape sizes;
    for (const int axis : axes_) sizes.push_back(fixed_size(only_shape(shapes), axis));
    scale_ = add_weight({.shape = sizes, .initializer = "ones", .name = "scale"});
  }

  // As in Keras, the scale broadcasts from the last axis, whichever are normalized.
  Tensor forward(const Tensor& input) override {
    const Tensor x = as_real(input);
    return x * ops::rsqrt(ops::mean(ops::square(x), axes_, true) + epsilon_) * scale_;
  }

 private:
  std::vector<int> axes_;
  double epsilon_;
  Variable scale_;
};

class UnitNormalizationImpl : public BuiltinLayer {
 public:
  explicit UnitNormalizationImpl(const layers::UnitNormalizationOptions& options = {})
      : BuiltinLayer(options), axes_(options.axis.list) {}

  std::string class_name() const override { return "UnitNormalization"; }
  bool keeps_mask() const override { return true; }
  void fields(Fields& f) override { f("axis", axes_); }
  void configure() override { require(!axes_.empty(), "needs at least one axis"); }
  Tensor forward(const Tensor& x) override { return unit_length(as_real(x), axes_, 1e-12); }

 private:
  std::vector<int> axes_;
};

}  // namespace

LayerList row_normalization_layers() {
  return {blank<LayerNormalizationImpl>, blank<GroupNormalizationImpl>, blank<RMSNormalizationImpl>,
          blank<UnitNormalizationImpl>};
}

}  // namespace detail

using namespace detail;

layers::LayerNormalization::LayerNormalization(LayerNormalizationOptions options)
    : Layer(configured<LayerNormalizationImpl>(std::move(options))) {}

layers::GroupNormalization::GroupNormalization(GroupNormalizationOptions options)
    : Layer(configured<GroupNormalizationImpl>(std::move(options))) {}

layers::UnitNormalization::UnitNormalization(UnitNormalizationOptions options)
    : Layer(configured<UnitNormalizationImpl>(options)) {}

layers::RMSNormalization::RMSNormalization(RMSNormalizationOptions options)
    : Layer(configured<RMSNormalizationImpl>(options)) {}

}  // namespace switchyard
