#include <switchyard/layers/convolution.hpp>

#include "base/families.hpp"
#include "base/spatial.hpp"
#include "ops/promotion.hpp"

namespace switchyard {
namespace detail {
namespace {

using layers::PerAxis;

// The window, the bias and the activation. Subclasses make and apply the kernels.
template <class Options>
class ConvolutionLayer : public BuiltinLayer {
 public:
  explicit ConvolutionLayer(int rank, Index filters = 0, PerAxis size = 1, Options options = {})
      : BuiltinLayer(options),
        rank_(rank),
        filters_(filters),
        size_(std::move(size)),
        options_(std::move(options)) {}

  void fields(Fields& f) override {
    if constexpr (has_filters) f.required("filters", filters_);
    f.required("kernel_size", size_);
    f("strides", options_.strides);
    f("padding", options_.padding);
    f.fixed("data_format", "channels_last");
    f("dilation_rate", options_.dilation_rate);
    f("activation", options_.activation);
    f("use_bias", options_.use_bias);
    f("bias_initializer", options_.bias_initializer);
    f("bias_regularizer", options_.bias_regularizer);
    f("bias_constraint", options_.bias_constraint);
    if constexpr (is_depthwise) {
      f("depth_multiplier", options_.depth_multiplier);
      f("depthwise_initializer", options_.depthwise_initializer);
      f("depthwise_regularizer", options_.depthwise_regularizer);
      f("depthwise_constraint", options_.depthwise_constraint);
    } else {
      f("kernel_initializer", options_.kernel_initializer);
      f("kernel_regularizer", options_.kernel_regularizer);
      f("kernel_constraint", options_.kernel_constraint);
    }
  }

  void configure() override {
    require(!has_filters || filters_ > 0, "filters must be positive, got {}", filters_);
    spell_out("kernel_size", size_, rank_);
    spell_out("strides", options_.strides, rank_);
    spell_out("dilation_rate", options_.dilation_rate, rank_);
    const bool may_be_causal = std::same_as<Options, layers::ConvOptions> && rank_ == 1;
    padding_ = checked_padding(options_.padding, may_be_causal);
    if constexpr (is_depthwise) {
      require(options_.depth_multiplier > 0, "depth_multiplier must be positive, got {}",
              options_.depth_multiplier);
    } else {
      require(std::ranges::max(options_.strides.list) == 1 ||
                  std::ranges::max(options_.dilation_rate.list) == 1,
              "strides and dilation_rate cannot both be above 1");
    }
  }

  void build(const std::vector<Shape>& shapes) override {
    need_spatial_rank(Dims(only_shape(shapes)), rank_);
    channels_ = fixed_size(shapes[0], -1);
    add_kernels();
    if (!options_.use_bias) return;
    bias_ = add_weight({.shape = {filters_},
                        .initializer = options_.bias_initializer,
                        .regularizer = options_.bias_regularizer,
                        .constraint = options_.bias_constraint,
                        .name = "bias"});
  }

  Tensor forward(const Tensor& x) override {
    need_spatial_rank(dims_of(x), rank_);
    check_size(x, -1, channels_);
    const Tensor y = convolved(with_fixed_channels(cast_to(x, float32)));
    return options_.activation(options_.use_bias ? y + bias_ : y);
  }

 protected:
  static constexpr bool has_filters = !std::same_as<Options, layers::DepthwiseConvOptions>;
  static constexpr bool is_depthwise = requires(Options options) { options.depth_multiplier; };

  virtual void add_kernels() = 0;
  virtual Tensor convolved(const Tensor& x) const = 0;

  // ops::conv tells the groups from the count of channels.
  Tensor with_fixed_channels(const Tensor& x) const {
    if (dims_of(x).back() >= 0) return x;
    ops::Extents shape;
    for (int axis = 0; axis <= rank_; ++axis) shape.push_back(extent_of(x, axis));
    shape.emplace_back(channels_);
    return ops::reshape(x, shape);
  }

  Tensor convolved_by(const Tensor& x, const Tensor& kernel) const {
    return ops::conv(x, kernel, options_.strides, padding_, options_.dilation_rate);
  }

  std::vector<Index> kernel_shape(Index inner, Index last) const {
    std::vector<Index> shape = size_.list;
    shape.push_back(inner);
    shape.push_back(last);
    return shape;
  }

  void add_kernel(Index inner, Index last, const std::string& name = "kernel") {
    if constexpr (is_depthwise) {
      kernel_ = add_weight({.shape = kernel_shape(inner, last),
                            .initializer = options_.depthwise_initializer,
                            .regularizer = options_.depthwise_regularizer,
                            .constraint = options_.depthwise_constraint,
                            .name = name});
    } else {
      kernel_ = add_weight({.shape = kernel_shape(inner, last),
                            .initializer = options_.kernel_initializer,
                            .regularizer = options_.kernel_regularizer,
                            .constraint = options_.kernel_constraint,
                            .name = name});
    }
  }

  Tensor convolved_depthwise(const Tensor& x) const {
    return ops::depthwise_conv(x, kernel_, options_.strides, padding_, options_.dilation_rate);
  }

  int rank_;
  Index filters_;
  PerAxis size_;
  Options options_;
  std::string padding_;
  Index channels_ = 0;
  Variable kernel_, bias_;
};

class ConvImpl : public ConvolutionLayer<layers::ConvOptions> {
 public:
  using ConvolutionLayer::ConvolutionLayer;

  std::string class_name() const override { return fmt::format("Conv{}D", rank_); }

  void fields(Fields& f) override {
    ConvolutionLayer::fields(f);
    f("groups", options_.groups);
    f.fixed("lora_rank", {});
  }

  void configure() override {
    ConvolutionLayer::configure();
    require(options_.groups > 0 && filters_ % options_.groups == 0,
            "{} filters do not make {} equal groups", filters_, options_.groups);
  }

 protected:
  void add_kernels() override {
    require(channels_ % options_.groups == 0, "{} channels do not make {} equal groups", channels_,
            options_.groups);
    add_kernel(channels_ / options_.groups, filters_);
  }

  Tensor convolved(const Tensor& x) const override { return convolved_by(x, kernel_); }
};

class ConvTransposeImpl : public ConvolutionLayer<layers::ConvTransposeOptions> {
 public:
  using ConvolutionLayer::ConvolutionLayer;

  std::string class_name() const override { return fmt::format("Conv{}DTranspose", rank_); }

  void fields(Fields& f) override {
    ConvolutionLayer::fields(f);
    f.unless_default("output_padding", options_.output_padding);
    f.fixed("groups", 1);
  }

  void configure() override {
    ConvolutionLayer::configure();
    if (options_.output_padding.list.empty()) return;
    spell_out("output_padding", options_.output_padding, rank_, 0);
    for (int axis = 0; axis < rank_; ++axis) {
      const Index extra = options_.output_padding.list[axis], stride = options_.strides.list[axis];
      require(extra < stride, "output_padding must be below the stride {}, got {}", stride, extra);
    }
  }

 protected:
  void add_kernels() override { add_kernel(filters_, channels_); }

  Tensor convolved(const Tensor& x) const override {
    return ops::conv_transpose(x, kernel_, options_.strides, padding_, options_.output_padding,
                               options_.dilation_rate);
  }
};

class DepthwiseConvImpl : public ConvolutionLayer<layers::DepthwiseConvOptions> {
 public:
  using ConvolutionLayer::ConvolutionLayer;

  std::string class_name() const override { return fmt::format("DepthwiseConv{}D", rank_); }

 protected:
  void add_kernels() override {
    add_kernel(channels_, options_.depth_multiplier);
    filters_ = channels_ * options_.depth_multiplier;
  }

  Tensor convolved(const Tensor& x) const override { return convolved_depthwise(x); }
};

class SeparableConvImpl : public ConvolutionLayer<layers::SeparableConvOptions> {
 public:
  using ConvolutionLayer::ConvolutionLayer;

  std::string class_name() const override { return fmt::format("SeparableConv{}D", rank_); }

  void fields(Fields& f) override {
    ConvolutionLayer::fields(f);
    f("pointwise_initializer", options_.pointwise_initializer);
    f("pointwise_regularizer", options_.pointwise_regularizer);
    f("pointwise_constraint", options_.pointwise_constraint);
  }

 protected:
  void add_kernels() override {
    add_kernel(channels_, options_.depth_multiplier, "depthwise_kernel");
    std::vector<Index> shape = kernel_shape(channels_ * options_.depth_multiplier, filters_);
    std::fill_n(shape.begin(), rank_, 1);
    pointwise_ = add_weight({.shape = shape,
                             .initializer = options_.pointwise_initializer,
                             .regularizer = options_.pointwise_regularizer,
                             .constraint = options_.pointwise_constraint,
                             .name = "pointwise_kernel"});
  }

  Tensor convolved(const Tensor& x) const override {
    return ops::conv(convolved_depthwise(x), pointwise_);
  }

 private:
  Variable pointwise_;
};

}  // namespace

LayerList convolution_layers() {
  return {blank<ConvImpl, 1>,          blank<ConvImpl, 2>,          blank<ConvImpl, 3>,
          blank<ConvTransposeImpl, 1>, blank<ConvTransposeImpl, 2>, blank<ConvTransposeImpl, 3>,
          blank<DepthwiseConvImpl, 1>, blank<DepthwiseConvImpl, 2>, blank<SeparableConvImpl, 1>,
          blank<SeparableConvImpl, 2>};
}

}  // namespace detail

using namespace detail;

layers::Conv1D::Conv1D(std::int64_t filters, PerAxis kernel_size, ConvOptions options)
    : Layer(configured<ConvImpl>(1, filters, std::move(kernel_size), std::move(options))) {}

layers::Conv2D::Conv2D(std::int64_t filters, PerAxis kernel_size, ConvOptions options)
    : Layer(configured<ConvImpl>(2, filters, std::move(kernel_size), std::move(options))) {}

layers::Conv1DTranspose::Conv1DTranspose(std::int64_t filters, PerAxis kernel_size,
                                         ConvTransposeOptions options)
    : Layer(configured<ConvTransposeImpl>(1, filters, std::move(kernel_size), std::move(options))) {
}

layers::Conv2DTranspose::Conv2DTranspose(std::int64_t filters, PerAxis kernel_size,
                                         ConvTransposeOptions options)
    : Layer(configured<ConvTransposeImpl>(2, filters, std::move(kernel_size), std::move(options))) {
}

layers::DepthwiseConv1D::DepthwiseConv1D(PerAxis kernel_size, DepthwiseConvOptions options)
    : Layer(configured<DepthwiseConvImpl>(1, 0, std::move(kernel_size), std::move(options))) {}

layers::DepthwiseConv2D::DepthwiseConv2D(PerAxis kernel_size, DepthwiseConvOptions options)
    : Layer(configured<DepthwiseConvImpl>(2, 0, std::move(kernel_size), std::move(options))) {}

layers::SeparableConv1D::SeparableConv1D(std::int64_t filters, PerAxis kernel_size,
                                         SeparableConvOptions options)
    : Layer(configured<SeparableConvImpl>(1, filters, std::move(kernel_size), std::move(options))) {
}

layers::SeparableConv2D::SeparableConv2D(std::int64_t filters, PerAxis kernel_size,
                                         SeparableConvOptions options)
    : Layer(configured<SeparableConvImpl>(2, filters, std::move(kernel_size), std::move(options))) {
}

layers::Conv3D::Conv3D(std::int64_t filters, PerAxis kernel_size, ConvOptions options)
    : Layer(configured<ConvImpl>(3, filters, std::move(kernel_size), std::move(options))) {}

layers::Conv3DTranspose::Conv3DTranspose(std::int64_t filters, PerAxis kernel_size,
                                         ConvTransposeOptions options)
    : Layer(configured<ConvTransposeImpl>(3, filters, std::move(kernel_size), std::move(options))) {
}

}  // namespace switchyard
