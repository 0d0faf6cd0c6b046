#include <switchyard/layers/scaling.hpp>

#include "base/families.hpp"
#include "base/shapes.hpp"

namespace switchyard {
namespace detail {
namespace {

class LayerScaleImpl : public BuiltinLayer {
 public:
  explicit LayerScaleImpl(double start = 1, Index width = 0, const LayerOptions& options = {})
      : BuiltinLayer(options), start_(start), width_(width) {}

  std::string class_name() const override { return "LayerScale"; }
  std::string module() const override { return "keras.src.applications.convnext"; }

  void fields(Fields& f) override {
    f.required("init_values", start_);
    f.required("projection_dim", width_);
  }

  void configure() override {
    require(width_ > 0, "projection_dim must be positive, got {}", width_);
  }

  void build(const std::vector<Shape>& /*shapes*/) override {
    gamma_ = add_weight(
        {.shape = {width_}, .initializer = initializers::Constant(start_), .name = "gamma"});
  }

  Tensor forward(const Tensor& x) override { return x * gamma_; }

 private:
  double start_;
  Index width_;
  Variable gamma_;
};

class CustomScaleImpl : public BuiltinLayer {
 public:
  explicit CustomScaleImpl(double scale = 1, const LayerOptions& options = {})
      : BuiltinLayer(options), scale_(scale) {}

  std::string class_name() const override { return "CustomScaleLayer"; }
  std::string module() const override { return "keras.src.applications.inception_resnet_v2"; }
  void fields(Fields& f) override { f.required("scale", scale_); }

  Tensors call(const Tensors& inputs) override {
    require(inputs.size() == 2, "takes two inputs, got {}", inputs.size());
    return {inputs[0] + inputs[1] * scale_};
  }

 private:
  double scale_;
};

}  // namespace

LayerList scaling_layers() { return {blank<LayerScaleImpl>, blank<CustomScaleImpl>}; }

}  // namespace detail

using namespace detail;

layers::LayerScale::LayerScale(double init_values, std::int64_t projection_dim,
                               LayerOptions options)
    : Layer(configured<LayerScaleImpl>(init_values, projection_dim, std::move(options))) {}

layers::CustomScaleLayer::CustomScaleLayer(double scale, LayerOptions options)
    : Layer(configured<CustomScaleImpl>(scale, std::move(options))) {}

}  // namespace switchyard
