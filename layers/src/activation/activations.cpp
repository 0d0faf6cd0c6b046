#include <switchyard/layers/activations.hpp>

#include "base/families.hpp"
#include "base/shapes.hpp"

namespace switchyard {
namespace detail {
namespace {

class ActivationLayer : public BuiltinLayer {
 public:
  using BuiltinLayer::BuiltinLayer;
  bool keeps_mask() const override { return true; }
};

void need_not_negative(std::string_view setting, double value) {
  require(value >= 0, "{} cannot be {}", setting, value);
}

class ReLUImpl : public ActivationLayer {
 public:
  explicit ReLUImpl(layers::ReLUOptions options = {})
      : ActivationLayer(options), options_(std::move(options)) {}

  std::string class_name() const override { return "ReLU"; }

  void fields(Fields& f) override {
    f("max_value", options_.max_value);
    f("negative_slope", options_.negative_slope);
    f("threshold", options_.threshold);
  }

  void configure() override {
    need_not_negative("max_value", options_.max_value.value_or(0));
    need_not_negative("negative_slope", options_.negative_slope);
    need_not_negative("threshold", options_.threshold);
  }

  Tensor forward(const Tensor& input) override {
    const Tensor x = as_real(input);
    const double threshold = options_.threshold;
    const double slope = options_.negative_slope;
    if (threshold == 0 && slope != 0 && !options_.max_value) return ops::leaky_relu(x, slope);
    Tensor y = threshold == 0 ? ops::relu(x) : ops::where(x <= threshold, 0, x);
    if (options_.max_value) y = ops::minimum(y, *options_.max_value);
    return slope == 0 ? y : y - slope * ops::relu(threshold - x);
  }

 private:
  layers::ReLUOptions options_;
};

class LeakyReLUImpl : public ActivationLayer {
 public:
  explicit LeakyReLUImpl(double slope = 0.3, const LayerOptions& options = {})
      : ActivationLayer(options), slope_(slope) {}

  std::string class_name() const override { return "LeakyReLU"; }
  void fields(Fields& f) override { f("negative_slope", slope_); }
  void configure() override { need_not_negative("negative_slope", slope_); }
  Tensor forward(const Tensor& x) override { return ops::leaky_relu(as_real(x), slope_); }

 private:
  double slope_;
};

class PReLUImpl : public ActivationLayer {
 public:
  explicit PReLUImpl(layers::PReLUOptions options = {})
      : ActivationLayer(options), options_(std::move(options)) {}

  std::string class_name() const override { return "PReLU"; }

  void fields(Fields& f) override {
    f("alpha_initializer", options_.alpha_initializer);
    f("alpha_regularizer", options_.alpha_regularizer);
    f("alpha_constraint", options_.alpha_constraint);
    f.unless_default("shared_axes", options_.shared_axes);
  }

  void build(const std::vector<Shape>& shapes) override {
    const Shape& input = only_shape(shapes);
    for (const int axis : options_.shared_axes) {
      require(axis >= 1 && axis < input.rank(), "shared axis {} is not in a row of shape {}", axis,
              input);
    }
    Shape shape;
    for (int axis = 1; axis < input.rank(); ++axis)
      shape.push_back(is_shared(axis) ? 1 : fixed_size(input, axis));
    alpha_ = add_weight({.shape = shape,
                         .initializer = options_.alpha_initializer,
                         .regularizer = options_.alpha_regularizer,
                         .constraint = options_.alpha_constraint,
                         .name = "alpha"});
  }

  Tensor forward(const Tensor& input) override {
    const Tensor x = as_real(input);
    require(x.rank() == alpha_.rank() + 1, "was built for {} axes, but this input has shape {}",
            alpha_.rank() + 1, dims_of(x));
    for (int axis = 1; axis < x.rank(); ++axis) {
      if (!is_shared(axis)) check_size(x, axis, dims_of(alpha_)[axis - 1]);
    }
    return ops::relu(x) - alpha_ * ops::relu(-x);
  }

 private:
  bool is_shared(int axis) const { return std::ranges::count(options_.shared_axes, axis) > 0; }

  layers::PReLUOptions options_;
  Variable alpha_;
};

class ELUImpl : public ActivationLayer {
 public:
  explicit ELUImpl(double alpha = 1, const LayerOptions& options = {})
      : ActivationLayer(options), alpha_(alpha) {}

  std::string class_name() const override { return "ELU"; }
  void fields(Fields& f) override { f("alpha", alpha_); }
  Tensor forward(const Tensor& x) override { return ops::elu(as_real(x), alpha_); }

 private:
  double alpha_;
};

class SoftmaxImpl : public ActivationLayer {
 public:
  explicit SoftmaxImpl(const layers::SoftmaxOptions& options = {})
      : ActivationLayer(options), axes_(options.axis.list) {}

  std::string class_name() const override { return "Softmax"; }
  void fields(Fields& f) override { f("axis", axes_); }
  void configure() override { require(!axes_.empty(), "needs at least one axis"); }

  Tensor forward(const Tensor& input) override {
    // Keras's stand-in for minus infinity, which keeps a row with no valid entry finite.
    constexpr double left_out = -1e9;
    const Tensor x = as_real(input);
    Tensor mask = mask_of(input);
    if (!mask.defined()) return softmax_over(x, axes_);
    // One flag for each row, as an expert gets for its tokens.
    const bool flags_rows = mask.rank() == 1 && is_rows(dims_of(mask)[0]);
    while (flags_rows && mask.rank() < x.rank()) mask = ops::expand_dims(mask, -1);
    require(mask.rank() <= x.rank(), "the mask has shape {}, but the input {}", dims_of(mask),
            dims_of(x));
    return ops::where(mask, softmax_over(ops::where(mask, x, left_out), axes_), 0);
  }

 private:
  std::vector<int> axes_;
};

}  // namespace

LayerList activation_layers() {
  return {blank<ReLUImpl>, blank<LeakyReLUImpl>, blank<PReLUImpl>, blank<ELUImpl>,
          blank<SoftmaxImpl>};
}

}  // namespace detail

using namespace detail;

layers::ReLU::ReLU(ReLUOptions options) : Layer(configured<ReLUImpl>(std::move(options))) {}

layers::LeakyReLU::LeakyReLU(double negative_slope, LayerOptions options)
    : Layer(configured<LeakyReLUImpl>(negative_slope, options)) {}

layers::PReLU::PReLU(PReLUOptions options) : Layer(configured<PReLUImpl>(std::move(options))) {}

layers::ELU::ELU(double alpha, LayerOptions options) : Layer(configured<ELUImpl>(alpha, options)) {}

layers::Softmax::Softmax(SoftmaxOptions options) : Layer(configured<SoftmaxImpl>(options)) {}

}  // namespace switchyard
