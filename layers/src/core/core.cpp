#include <switchyard/layers/core.hpp>
#include <switchyard/ops.hpp>

#include "base/families.hpp"
#include "base/shapes.hpp"

namespace switchyard {
namespace detail {
namespace {

class DenseImpl : public BuiltinLayer {
 public:
  explicit DenseImpl(Index units = 0, layers::DenseOptions options = {})
      : BuiltinLayer(options), units_(units), options_(std::move(options)) {}

  std::string class_name() const override { return "Dense"; }
  bool keeps_mask() const override { return true; }

  void fields(Fields& f) override {
    f.required("units", units_);
    f("activation", options_.activation);
    f("use_bias", options_.use_bias);
    f("kernel_initializer", options_.kernel_initializer);
    f("bias_initializer", options_.bias_initializer);
    f("kernel_regularizer", options_.kernel_regularizer);
    f("bias_regularizer", options_.bias_regularizer);
    f("kernel_constraint", options_.kernel_constraint);
    f("bias_constraint", options_.bias_constraint);
    f.fixed("quantization_config", {});
    f.fixed("lora_rank", {});
  }

  void configure() override { require(units_ > 0, "units must be positive, got {}", units_); }

  void build(const std::vector<Shape>& shapes) override {
    kernel_ = add_weight({.shape = {fixed_size(only_shape(shapes), -1), units_},
                          .initializer = options_.kernel_initializer,
                          .regularizer = options_.kernel_regularizer,
                          .constraint = options_.kernel_constraint,
                          .name = "kernel"});
    if (!options_.use_bias) return;
    bias_ = add_weight({.shape = {units_},
                        .initializer = options_.bias_initializer,
                        .regularizer = options_.bias_regularizer,
                        .constraint = options_.bias_constraint,
                        .name = "bias"});
  }

  Tensor forward(const Tensor& x) override {
    check_size(x, -1, dims_of(kernel_)[0]);
    const Tensor product = ops::matmul(x, kernel_);
    return options_.activation(options_.use_bias ? product + bias_ : product);
  }

 private:
  Index units_;
  layers::DenseOptions options_;
  Variable kernel_, bias_;
};

class ActivationImpl : public BuiltinLayer {
 public:
  explicit ActivationImpl(ActivationFunction activation = {}, const LayerOptions& options = {})
      : BuiltinLayer(options), activation_(std::move(activation)) {}

  std::string class_name() const override { return "Activation"; }
  bool keeps_mask() const override { return true; }
  void fields(Fields& f) override { f.required("activation", activation_); }
  Tensor forward(const Tensor& x) override { return activation_(x); }

 private:
  ActivationFunction activation_;
};

class FlattenImpl : public BuiltinLayer {
 public:
  using BuiltinLayer::BuiltinLayer;

  std::string class_name() const override { return "Flatten"; }
  void fields(Fields& f) override { f.fixed("data_format", "channels_last"); }

  Tensor forward(const Tensor& x) override {
    require(x.rank() >= 1, "needs a batch axis, got shape {}", dims_of(x));
    const Dims row = dims_of(x).without(0);
    if (row.known() && row.size() > 0)
      return ops::reshape(x, {-1, Dims(x.shape()).without(0).size()});
    Tensor features = ops::constant(1);
    for (int axis = 1; axis < x.rank(); ++axis) features = features * dim(x, axis);
    return ops::reshape(x, {dim(x, 0), features});
  }
};

}  // namespace

LayerList core_layers() { return {blank<DenseImpl>, blank<ActivationImpl>, blank<FlattenImpl>}; }

}  // namespace detail

using namespace detail;

layers::Dense::Dense(std::int64_t units, DenseOptions options)
    : Layer(configured<DenseImpl>(units, std::move(options))) {}

layers::Activation::Activation(ActivationFunction activation, LayerOptions options)
    : Layer(configured<ActivationImpl>(std::move(activation), std::move(options))) {}

layers::Flatten::Flatten(LayerOptions options)
    : Layer(configured<FlattenImpl>(std::move(options))) {}

}  // namespace switchyard
